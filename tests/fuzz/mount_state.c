/* A saved state of the file server is refused, or loads and can be saved and loaded again. */
#include "tests/fuzz/fuzz.h"

#include "tests/fuzz/scratch.h"
#include "tests/unit/mount_arena.h"

/* The input is a list of changes to a real state: a position (two bytes) and a byte. */
static void load_changed_state(const char *data, size_t size)
{
	const struct io_in listing = { .size = 4096 };
	AUTO(fs_free) struct fs *real = arena_new();
	AUTO(fs_free) struct fs *changed = fs_new();
	AUTO(fs_free) struct fs *again = fs_new();
	AUTO(buf_release) struct buf body = { 0 };
	AUTO(buf_release) struct buf state = { 0 };
	struct err err;

	buf_add(&body, &listing, sizeof(listing));
	for (size_t i = 0; i < real->share_count; i++)
		arena_ask(real, OP_READDIRPLUS, real->shares[i]->root->id, &body);
	fs_save(real, &state);
	for (const uint8_t *at = (const uint8_t *)data; size >= 3; at += 3, size -= 3)
		state.data[(size_t)(at[0] << 8 | at[1]) % state.len] = (char)at[2];
	if (!arena_load(changed, &state, real, &err)) {
		assert(err.kind == ERR_INVALID);
		return;
	}
	buf_truncate(&state, 0);
	fs_save(changed, &state);
	assert(arena_load(again, &state, real, &err));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return in_scratch_dir(load_changed_state, data, size);
}
