#include "tests/unit/unit.h"

#include <fcntl.h>
#include <string.h>

#include "image/layers.h"
#include "image/memory.h"
#include "image/qcow2.h"
#include "util/files.h"

#define PAGES 300

static char model[PAGES * MEMORY_PAGE];

static bool read_model(void *context, size_t page, size_t count, char *out, struct err *err)
{
	(void)context;
	(void)err;
	memcpy(out, model + page * MEMORY_PAGE, count * MEMORY_PAGE);
	return true;
}

/* Changes runs of pages, some of them to zeros, and marks them. */
static void change_model(bool *marks)
{
	memset(marks, false, PAGES);
	for (size_t runs = random_below(6); runs; runs--) {
		size_t first = random_below(PAGES), count = 1 + random_below(PAGES - first);

		memset(marks + first, true, count);
		memset(model + first * MEMORY_PAGE, 0, count * MEMORY_PAGE);
		if (random_below(3))
			random_fill(model + first * MEMORY_PAGE, count * MEMORY_PAGE);
	}
}

static void write_snapshot(size_t page_files)
{
	bool marks[PAGES];
	const struct memory_selection selection = { marks, PAGES, read_model };
	struct err err;

	memset(model, 0, sizeof(model));
	assert_true(memory_unlink(".", &err));
	change_model(marks);
	assert_true(memory_write_base(".", &selection, &err));
	for (size_t i = 0; i < page_files; i++) {
		change_model(marks);
		assert_true(memory_write_pages(".", i, &selection, &err));
	}
}

TEST(page_files_over_a_base_give_the_memory_back)
{
	static char got[sizeof(model)];
	struct err err;

	for (size_t round = 0; round < 20; round++) {
		write_snapshot(round);

		AUTO(memory_close) struct memory *memory = memory_open(".", PAGES, &err);

		assert_non_null(memory);
		assert_true(memory_read(memory, 0, PAGES, got, &err));
		assert_memory_equal(got, model, sizeof(model));
	}
}

TEST(a_damaged_page_file_is_refused_or_read_safely)
{
	static char got[sizeof(model)];
	AUTO(buf_release) struct buf head = { 0 };
	struct err err;
	int refused = 0;

	write_snapshot(1);

	AUTO(close) int file = open("pages-00", O_RDWR);

	assert_int_equal(read(file, buf_reserve(&head, 64), 64), 64);
	buf_commit(&head, 64);
	for (int round = 0; round < 300; round++) {
		AUTO(buf_release) struct buf damaged = { 0 };

		buf_add(&damaged, head.data, head.len);
		random_mutate(&damaged);
		assert_true(pwrite_all(file, damaged.data, damaged.len, 0));

		AUTO(memory_close) struct memory *memory = memory_open(".", PAGES, &err);

		refused += !memory;
		assert_true(memory ? memory_read(memory, 0, PAGES, got, &err)
				   : err.kind == ERR_INVALID);
	}
	assert_true(refused > 0);
}

TEST(merging_keeps_a_stack_short_and_copies_little)
{
	enum {
		LIMIT = 16,
		STEPS = 5000
	};
	uint64_t sizes[LIMIT + 1] = { 1000000 }, added = 0, copied = 0;
	size_t count = 1;

	for (int step = 0; step < STEPS; step++) {
		added += sizes[count++] = 1 + random_below(100);

		size_t kept = layers_to_keep(sizes, count, LIMIT);

		for (; count > kept + 1; count--)
			sizes[kept] += sizes[count - 1];
		copied += kept < count ? sizes[kept] : 0;
		assert_true(count < LIMIT);
	}
	assert_int_equal(sizes[0], 1000000);
	assert_true(copied < 12 * added);
}

TEST(layers_list_in_the_order_that_they_were_added)
{
	AUTO(strlist_release) struct strlist added = { 0 };
	AUTO(strlist_release) struct strlist listed = { 0 };
	struct err err;
	uint64_t bytes;

	for (int i = 0; i < 12; i++)
		strlist_add_owned(&added, layers_add_empty(".", 3 * GIB, &err));
	assert_true(layers_list(".", &listed, &err));
	assert_int_equal(listed.count, added.count);
	for (size_t i = 0; i < added.count; i++)
		assert_string_equal(listed.items[i], added.items[i]);

	AUTO(close) int top = open(listed.items[11], O_RDONLY);

	assert_true(qcow2_is_empty(top) && qcow2_inspect(top, &bytes, &err));
	assert_int_equal(bytes, 3 * GIB);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		test_in_temp_dir(page_files_over_a_base_give_the_memory_back),
		test_in_temp_dir(a_damaged_page_file_is_refused_or_read_safely),
		cmocka_unit_test(merging_keeps_a_stack_short_and_copies_little),
		test_in_temp_dir(layers_list_in_the_order_that_they_were_added),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
