/*
 * No stream of esq cp writes outside its destination. Each three bytes of the input make a record:
 * its type, its name, and its mode or link target. Then the input itself follows.
 */
#include "tests/fuzz/fuzz.h"

#include "tests/fuzz/scratch.h"
#include "tests/unit/copy_arena.h"

static void write_stream(const char *data, size_t size)
{
	static const char *const names[] = { "a", "dir", "file", "link", ".", "..", "link/a", "" };
	AUTO(buf_release) struct buf stream = { 0 };
	AUTO(buf_release) struct buf failure = { 0 };

	fs_free(arena_new());

	AUTO(free) char *before = arena_protected();
	AUTO(close) int rw = open("rw", O_RDONLY | O_CLOEXEC);
	struct tree_writer *writer = tree_writer_new(".", arena_tree_top(rw, size), &failure);
	struct tree_counts counts;

	for (const uint8_t *at = (const uint8_t *)data; at + 3 <= (const uint8_t *)data + size;
	     at += 3) {
		size_t start = record_begin(&stream, at[0] % 8);

		record_add_string(&stream, TREE_TAG_NAME, names[at[1] % ARRAY_SIZE(names)]);
		record_add_number(&stream, TREE_TAG_MODE, (uint64_t)at[2] << 4 | S_IRWXU);
		record_add_string(&stream, TREE_TAG_BYTES, arena_target(at[2]));
		record_end(&stream, start);
	}
	buf_add(&stream, data, size);
	assert((writer && tree_writer_feed(writer, stream.data, stream.len) &&
		tree_writer_finish(writer, &counts)) ||
	       failure.len);
	tree_writer_free(writer);

	AUTO(free) char *after = arena_protected();

	assert(streq(before, after));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return in_scratch_dir(write_stream, data, size);
}
