# perl -MExtension=LIBRARY: loads the tests' extension.
package Extension;
require DynaLoader;

sub import {
    my $library = DynaLoader::dl_load_file($_[1]) or die DynaLoader::dl_error();
    DynaLoader::dl_install_xsub("boot", DynaLoader::dl_find_symbol($library, "boot"))->();
}

1;
