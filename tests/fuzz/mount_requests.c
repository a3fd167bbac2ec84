/*
 * No FUSE requests reach outside a share, change a read-only one or read what is hidden. The input
 * is a series of: opcode, node, length (a byte each, the first two modulo 64 and 16), then the
 * body, in which ~ stands for a zero byte.
 */
#include "tests/fuzz/fuzz.h"

#include "tests/fuzz/scratch.h"
#include "tests/unit/mount_arena.h"

/* Keeps the disk from filling, and links from pointing at the real system. */
static void make_harmless(uint32_t opcode, struct buf *body)
{
	size_t name_len = strlen(buf_str(body));

	if (opcode == OP_FALLOCATE && body->len >= sizeof(struct fallocate_in))
		memset(body->data + offsetof(struct fallocate_in, length) + 2, 0, 6);
	if (opcode == OP_SYMLINK && name_len + 1 < body->len) {
		const char *target = arena_target((unsigned char)body->data[name_len + 1]);

		buf_truncate(body, name_len + 1);
		buf_add(body, target, strlen(target) + 1);
	}
}

static void send_requests(const char *data, size_t size)
{
	AUTO(fs_free) struct fs *fs = arena_new();
	AUTO(free) char *before = arena_protected();
	AUTO(buf_release) struct buf raw = { 0 };

	for (size_t at = 0; size - at >= 3;) {
		const unsigned char *head = (const unsigned char *)data + at;
		AUTO(buf_release) struct buf body = { 0 };

		for (at += 3; body.len < head[2] % 128U && at < size; at++)
			buf_add_byte(&body, data[at] == '~' ? 0 : data[at]);
		make_harmless(head[0] % 64, &body);
		arena_ask(fs, head[0] % 64, head[1] % 16, &body);
		arena_discard_output(fs);
	}

	AUTO(free) char *after = arena_protected();

	assert(streq(before, after));

	/* Then the same bytes as they are, for the framing. */
	while (fs->share_count)
		fs_remove_share(fs, fs->shares[0]);
	buf_add(&raw, data, size);
	fs_receive(fs, &raw);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return in_scratch_dir(send_requests, data, size);
}
