/* One change as a part of a git patch. */
#ifndef ESQ_VM_REVIEW_PATCH_H
#define ESQ_VM_REVIEW_PATCH_H

#include "vm/review/changes.h"
#include "vm/review/lines.h"

/* Neither has a control character that a terminal obeys, but for the tab and line ends. */
enum patch_style {
	PATCH_EXACT, /* for git apply; a text with such characters is written as a binary file */
	PATCH_READABLE, /* they are spelled out, and a binary file is only named */
};

struct patch_counts {
	struct line_counts lines;
	bool binary;
};

/* Appends nothing for what git cannot express: a directory, or a mode bit other than execute. */
bool patch_add(struct buf *out, struct folder *folder, const struct change *change,
	       enum patch_style style, struct patch_counts *counts, struct err *err);

#endif
