/*
 * The files that went into a sandbox's image. `esq recreate` reads them again, and a guest may have
 * changed them, or the links to them, since.
 */
#ifndef ESQ_CMD_OPTIONS_IMAGE_FILES_H
#define ESQ_CMD_OPTIONS_IMAGE_FILES_H

#include "sandbox/spec.h"

/* Notes in the spec's record what they are now. */
void image_files_record(struct sandbox_spec *spec);

/*
 * Has the user approve each file of old that has changed and that given does not name again, unless
 * granted is set. A no is ERR_NEEDS_APPROVAL.
 */
bool image_files_approve(const struct sandbox_spec *old, const struct sandbox_spec *given,
			 bool granted, struct err *err);

#endif
