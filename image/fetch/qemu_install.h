/* Which QEMU to run: ESQ_QEMU, else Quicksand's wheel where it can run, else the one on PATH. */
#ifndef ESQ_IMAGE_FETCH_QEMU_INSTALL_H
#define ESQ_IMAGE_FETCH_QEMU_INSTALL_H

#include "image/arch.h"
#include "image/store.h"
#include "util/strlist.h"

struct qemu_install {
	const char *source; /* "ESQ_QEMU", "wheel" or "PATH" */
	char *program;
	char *img_program; /* qemu-img, or NULL if there is none */
	char *firmware_dir; /* for -L, or NULL */
	struct strlist env; /* the whole environment that both programs get */
	int version; /* major * 100 + minor */
	char *id; /* changes whenever the build does */
	int hold; /* from store_ensure, or -1 */
};

/* Downloads the wheel on first use. After that it starts no process and loads no library. */
struct qemu_install *qemu_install_find(const struct store *store, const struct arch *arch,
				       struct err *err);
void qemu_install_free(struct qemu_install *qemu);
DEFINE_AUTO(qemu_install_free, struct qemu_install *)

/* The wheel that this host can run for that guest, or NULL. Touches neither disk nor network. */
const struct wheel *qemu_install_wheel(const struct arch *arch);

#endif
