/* What holds for any initrd, which an import may bring. The unit test and the fuzzer share it. */
#ifndef ESQ_TESTS_UNIT_INITRD_RULES_H
#define ESQ_TESTS_UNIT_INITRD_RULES_H

#include <assert.h>

#include "image/initramfs.h"
#include "util/files.h"
#include "util/os.h"
#include "util/text.h"

#define CPIO_END "TRAILER!!!"

static inline void cpio_pad(struct buf *cpio)
{
	while (cpio->len % 4)
		buf_add_byte(cpio, 0);
}

static inline void cpio_add_header(struct buf *cpio, const char *name, size_t size)
{
	buf_printf(cpio, "070701%08x%08x%016x%08x%08x%08zx%032x%08zx%08x%s", 0, 0100644, 0, 1, 0,
		   size, 0, strlen(name) + 1, 0, name);
	buf_add_byte(cpio, 0);
	cpio_pad(cpio);
}

static inline void cpio_add(struct buf *cpio, const char *name, const char *data, size_t size)
{
	cpio_add_header(cpio, name, size);
	buf_add(cpio, data, size);
	cpio_pad(cpio);
}

/* Two archives: one with that modules.dep, and one with the modules a, b and c. */
static inline void make_initrd(struct buf *initrd, const char *dependencies, size_t size)
{
	cpio_add(initrd, "lib/modules.dep", dependencies, size);
	cpio_add_header(initrd, CPIO_END, 0);
	for (const char *const *name = STRINGS("a.ko", "lib/b.ko", "c.ko.gz"); *name; name++)
		cpio_add(initrd, *name, "code", 4);
	cpio_add_header(initrd, CPIO_END, 0);
}

/* Returns whether it passed. Then result, which may be NULL, has the initramfs that loads a. */
static inline bool check_any_initrd(const struct buf *initrd, struct buf *result, struct err *err)
{
	AUTO(close) int in = os_memory_file();
	AUTO(close) int out = os_memory_file();
	AUTO(free) char *in_path = xasprintf("/dev/fd/%d", in);
	AUTO(free) char *out_path = xasprintf("/dev/fd/%d", out);

	*err = (struct err){ 0 };

	bool passed = write_all(in, buf_str(initrd), initrd->len) &&
		      initramfs_write(out, &(struct image){ .initrd = in_path }, STRINGS("a"), "x",
				      1, err);

	assert(passed || *err->message);
	return passed && (!result || read_file(out_path, MIB, result, err));
}

#endif
