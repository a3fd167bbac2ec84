/* The wheels that pip, pipx or uv has installed for this user. No Python is run to find them. */
#ifndef ESQ_IMAGE_QUICKSAND_INSTALLED_H
#define ESQ_IMAGE_QUICKSAND_INSTALLED_H

#include "image/fetch/wheel.h"

/* Adds each site-packages folder that has this very release of the package. */
void installed_find(const struct wheel *wheel, struct strlist *sites);

#endif
