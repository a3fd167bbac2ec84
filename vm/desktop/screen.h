/* A picture of the guest's screen. */
#ifndef ESQ_VM_DESKTOP_SCREEN_H
#define ESQ_VM_DESKTOP_SCREEN_H

#include "util/buf.h"
#include "util/err.h"

/* The guest sets the size. */
#define SCREEN_MAX_SIDE 4096
#define SCREEN_MAX_PPM (3 * (size_t)SCREEN_MAX_SIDE * SCREEN_MAX_SIDE + 32)

struct screen_size {
	unsigned width, height;
};

struct screen {
	struct screen_size size;
	struct buf pixels; /* red, green and blue, row by row */
};

/* Takes pixels that hold the whole of QEMU's PPM file, and reads and drops its header. */
bool screen_parse_ppm(struct screen *screen, struct err *err);

/* Appends the picture as a PNG file. */
bool screen_to_png(const struct screen *screen, struct buf *png, struct err *err);

void screen_release(struct screen *screen);
#define auto_screen_release screen_release

#endif
