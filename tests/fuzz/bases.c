/* A guest's question about bases tells nothing hidden, and a damaged list of reads still opens. */
#include "tests/fuzz/fuzz.h"

#include "tests/fuzz/scratch.h"
#include "tests/unit/mount_arena.h"
#include "vm/mounts/fingerprint.h"

static void run(const char *data, size_t size)
{
	const struct cow_base secret =
		fingerprint_of_data(S_IFREG, ARENA_SECRET, strlen(ARENA_SECRET));
	AUTO(fs_free) struct fs *fs = arena_new();
	AUTO(buf_release) struct buf body = { 0 };
	char paths[COW_ASK_SIZE] = "";

	buf_add(&body, data, size);
	assert(write_new_file("reads", &body, &(struct err){ 0 }) &&
	       reads_keep_in(fs->reads, ".", "reads", &(struct err){ 0 }));
	fs->shares[0]->spec.copy_on_write = true;
	memcpy(paths, data, MIN(size, sizeof(paths)));
	buf_truncate(&body, 0);
	buf_add(&body, &(struct ioctl_in){ .command = COW_ASK }, sizeof(struct ioctl_in));
	buf_add(&body, paths, sizeof(paths));

	struct arena_reply reply = arena_ask(fs, OP_IOCTL, fs->shares[0]->root->id, &body);

	assert(!reply.len || !memmem(reply.data, reply.len, secret.digest, sizeof(secret.digest)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return in_scratch_dir(run, data, size);
}
