/* Decides which sites of one name are one function, and names the others so that they differ. */
#pragma once

#include "profile/frames.h"

/* Fills frames.all, but for the origins, and sets each site's frame. */
void namesakes_make_frames(struct frames *frames);
