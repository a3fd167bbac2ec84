/* The files of the smallest Debian that can run apt, straight from a mirror. */
#ifndef ESQ_IMAGE_DEBIAN_BASE_H
#define ESQ_IMAGE_DEBIAN_BASE_H

#include "image/arch.h"
#include "image/rootfs.h"

#define DEBIAN_SUITE "trixie"

/*
 * Downloads the packages into the folder scratch, checking each against the mirror's index, and
 * adds their contents as archives of rootfs and their names to packages.
 */
bool debian_base_fetch(const char *mirror, const struct arch *arch, const char *scratch,
		       struct rootfs *rootfs, struct strlist *packages, struct err *err);

#endif
