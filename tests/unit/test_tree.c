/* The stream of esq cp. */
#include "tests/unit/unit.h"

#include "tests/unit/copy_arena.h"

static bool collect(const void *data, size_t len, void *stream)
{
	buf_add(stream, data, len);
	return true;
}

static bool write_in_pieces(const struct buf *stream, struct tree_top top)
{
	AUTO(buf_release) struct buf failure = { 0 };
	AUTO(tree_writer_free) struct tree_writer *writer = tree_writer_new(".", top, &failure);
	struct tree_counts counts;

	if (!writer)
		return false;
	for (size_t at = 0, len; at < stream->len; at += len) {
		len = 1 + random_below(stream->len - at);
		if (!tree_writer_feed(writer, stream->data + at, len))
			return false;
	}
	return tree_writer_finish(writer, &counts);
}

TEST(only_a_whole_stream_counts_and_no_part_of_a_file_is_left)
{
	AUTO(buf_release) struct buf stream = { 0 };
	AUTO(buf_release) struct buf text = { 0 };
	AUTO(strlist_release) struct strlist names = { 0 };
	struct tree_counts counts = { 0 };
	struct err err;

	arena_put("new", "new text");
	arena_put("old", "old text");
	assert_true(tree_send((struct tree_top){ "new" }, (struct tree_filter){ 0 }, collect,
			      &stream, &counts, &text));
	for (struct buf part = { .data = stream.data }; part.len < stream.len; part.len++)
		assert_false(write_in_pieces(&part, (struct tree_top){ "old" }));
	assert_true(read_file("old", KIB, &text, &err) && list_dir(".", &names, &err));
	assert_int_equal(names.count, 2);
	assert_true(write_in_pieces(&stream, (struct tree_top){ "old" }) &&
		    read_file("old", KIB, &text, &err));
	assert_string_equal(text.data, "old textnew text");
}

static void add_random_entry(struct buf *stream, enum tree_record type, unsigned depth)
{
	static const char *const names[] = {
		"a", "b", "c", "dir", "file", "link", "..", "link/file"
	};
	size_t start = record_begin(stream, type);

	record_add_string(stream, TREE_TAG_NAME, names[random_below(random_below(9) ? 6 : 8)]);
	record_add_number(stream, TREE_TAG_MODE, random_u64() | S_IRWXU);
	record_add_string(stream, TREE_TAG_BYTES, arena_target(random_u64()));
	record_end(stream, start);
	for (size_t left = random_below(5); type == TREE_DIRECTORY && depth < 3 && left; left--)
		add_random_entry(stream, TREE_DIRECTORY + random_below(4), depth + 1);
	if (type == TREE_FILE)
		add_random_entry(stream, TREE_DATA, depth);
	if (type == TREE_FILE || type == TREE_DIRECTORY)
		record_end(stream, record_begin(stream, TREE_END));
}

TEST(no_stream_writes_outside_its_destination)
{
	size_t written = 0;

	fs_free(arena_new());

	AUTO(free) char *before = arena_protected();
	AUTO(close) int rw = open("rw", O_RDONLY | O_CLOEXEC);

	for (int round = 0; round < 1000; round++) {
		AUTO(buf_release) struct buf stream = { 0 };

		add_random_entry(&stream, TREE_DIRECTORY, 0);
		if (!random_below(4))
			random_mutate(&stream);
		written += write_in_pieces(&stream, arena_tree_top(rw, random_u64()));
	}

	AUTO(free) char *after = arena_protected();

	assert_string_equal(after, before);
	assert_in_range(written, 50, 950);
}

TEST(no_archive_writes_outside_its_folder)
{
	size_t written = 0;

	fs_free(arena_new());
	for (int round = 0; round < 200; round++) {
		uint8_t choices[12];

		random_fill(choices, sizeof(choices));
		written += arena_unpack(choices, 3 * (1 + random_below(4)));
	}
	assert_in_range(written, 10, 190);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		test_in_temp_dir(only_a_whole_stream_counts_and_no_part_of_a_file_is_left),
		test_in_temp_dir(no_stream_writes_outside_its_destination),
		test_in_temp_dir(no_archive_writes_outside_its_folder),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
