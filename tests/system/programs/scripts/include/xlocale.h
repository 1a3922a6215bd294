/* Perls that were built for an old glibc ask for this, which it has since dropped. */
#include <locale.h>
