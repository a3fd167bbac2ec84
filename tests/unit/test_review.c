/* The host's side of a review, against lists that no honest guest would send. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "util/bytes.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/fingerprint.h"
#include "vm/mounts/nodes.h"
#include "vm/review/conflicts.h"
#include "vm/review/journal.h"
#include "vm/review/patch.h"

static void add_entry(struct buf *list, const char *path, uint32_t mode, bool opaque)
{
	size_t start = record_begin(list, COW_ENTRY);

	record_add_string(list, COW_TAG_PATH, path);
	record_add_number(list, COW_TAG_MODE, mode);
	record_add_number(list, COW_TAG_OPAQUE, opaque);
	record_end(list, start);
}

static bool accepts(const char *first, uint32_t first_mode, const char *second)
{
	AUTO(inventory_release) struct inventory inventory = { 0 };
	AUTO(buf_release) struct buf list = { 0 };

	add_entry(&list, second, S_IFREG, false);
	add_entry(&list, first, first_mode, false);
	return inventory_parse(&inventory, list.data, list.len, &(struct err){ 0 });
}

TEST(only_a_tidy_tree_is_accepted)
{
	static const char *const bad[] = { "",     "/a",   "..",  "a/..", "a/../b", "a/.",
					   "a//b", "a/b/", "c/d", "a",    "./b" };

	assert_true(accepts("a", S_IFDIR, "a/...") && accepts("a", S_IFLNK, "a.b"));
	assert_false(accepts("a", S_IFLNK, "a/b") || accepts("a", 0, "a/b"));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_false(accepts("a", S_IFDIR, bad[i]));
}

static void add_random_tree(struct buf *list, const char *prefix, unsigned depth)
{
	static const char *const names[] = {
		"dir", "out", "file", "key.pem", ".envrc", APPLY_DRAFT
	};
	static const uint32_t modes[] = { 0,       S_IFDIR | 0777, S_IFDIR, S_IFREG | 06777,
					  S_IFLNK, S_IFCHR };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		AUTO(free) char *path = xasprintf("%s%s", prefix, names[i]);
		AUTO(free) char *below = xasprintf("%s/", path);
		uint32_t mode = RANDOM_ITEM(modes);

		if (random_below(2))
			continue;
		add_entry(list, path, mode, random_below(2));
		if (depth && (S_ISDIR(mode) || !random_below(30)))
			add_random_tree(list, below, depth - 1);
	}
}

static void put(const char *path)
{
	AUTO(free) char *dir = path_parent(path);
	AUTO(close) int fd = make_dirs(dir, &(struct err){ 0 }) ? creat(path, 0644) : -1;

	assert_true(write_all(fd, "host", 4));
}

static void assert_untouched(const char *path)
{
	AUTO(buf_release) struct buf text = { 0 };

	assert_true(read_file(path, KIB, &text, &(struct err){ 0 }));
	assert_string_equal(text.data, "host");
}

/* Every file and link gets this content, so each link leads outside. */
static bool apply_list(const struct buf *list, const char *outside)
{
	AUTO(inventory_release) struct inventory inventory = { 0 };
	AUTO(folder_release) struct folder folder = FOLDER_INIT;
	AUTO(changes_release) struct changes changes = { 0 };
	AUTO(journal_close) struct journal journal = JOURNAL_INIT;
	struct err err = { 0 };

	assert_true(journal_open(&journal, "state", &err));
	journal.origin = (struct origin){ "/top", "top" };
	folder.root = host_open_dir(AT_FDCWD, "top");
	folder.host_path = xstrdup("top");
	assert_true(globs_add(&folder.globs, GLOB_HIDE, "*.pem", &err));
	if (!inventory_parse(&inventory, buf_str(list), list->len, &err) ||
	    !changes_find(&changes, &folder, &inventory, &(struct pathspec){ 0 }, &err))
		return false;
	for (size_t i = 0; i < changes.count; i++) {
		changes.items[i].data = outside;
		changes.items[i].size = strlen(outside);
	}
	return changes_apply(&changes, &folder, &journal, &(struct apply_options){ .force = true },
			     &err);
}

TEST(no_list_reaches_outside_or_what_is_hidden_or_held)
{
	AUTO(free) char *outside = path_absolute("outside", &(struct err){ 0 });
	size_t applied = 0;

	put("outside/file");
	for (int round = 0; round < 150; round++) {
		AUTO(buf_release) struct buf list = { 0 };
		AUTO(strlist_release) struct strlist names = { 0 };

		assert_true(remove_tree("top", &(struct err){ 0 }));
		put("top/file");
		put("top/dir/key.pem");
		put("top/dir/dir/.envrc");
		assert_int_equal(symlink(outside, "top/out"), 0);
		add_random_tree(&list, "", 2);
		if (!random_below(4))
			random_mutate(&list);
		applied += apply_list(&list, outside);
		assert_true(list_dir("outside", &names, &(struct err){ 0 }) && names.count == 1);
		assert_untouched("outside/file");
		assert_untouched("top/dir/key.pem");
		assert_untouched("top/dir/dir/.envrc");
		assert_false(path_exists("top/key.pem") || path_exists("top/.envrc"));
	}
	assert_in_range(applied, 50, 149);
}

static uint64_t ctime_of(const char *path)
{
	struct host_stat st;

	assert_true(host_stat(AT_FDCWD, path, &st));
	return timespec_ns(st.ctime);
}

/* The guest removed lib at that time, under an agent that noted nothing else. */
static bool removal_conflicts(uint64_t since, const char *text_read)
{
	struct listed lib = { .path = (char *)"lib", .base = { BASE_BY_TIME, .since = since } };
	const struct inventory inventory = { { &lib, 1 }, { &lib, 1 } };
	AUTO(folder_release) struct folder folder = FOLDER_INIT;
	AUTO(changes_release) struct changes changes = { 0 };
	AUTO(reads_free) struct reads *reads = reads_new();

	folder.root = host_open_dir(AT_FDCWD, ".");
	folder.key = xstrdup("key");
	if (text_read)
		reads_put(reads, folder.key, "lib/deep/file",
			  &(struct reading){ fingerprint_of_data(S_IFREG | 0644, text_read,
								 strlen(text_read)) });
	assert_true(changes_find(&changes, &folder, &inventory, &(struct pathspec){ 0 },
				 &(struct err){ 0 }));
	changes_judge(&changes, &folder, &inventory, reads);
	assert_int_equal(changes.count, 3);
	assert_string_equal(changes.items[2].path, "lib/deep/file");
	return changes.items[2].conflict;
}

TEST(a_file_that_the_host_moved_in_with_its_directory_is_a_conflict)
{
	put("lib/deep/file");

	uint64_t since = ctime_of("lib/deep/file");

	while (ctime_of("lib") <= since)
		assert_true(mkdir("lib/brief", 0700) == 0 && rmdir("lib/brief") == 0);
	assert_false(removal_conflicts(since, NULL));
	since = ctime_of("lib");
	while (ctime_of("lib") <= since)
		assert_true(rename("lib", "src") == 0 && rename("src", "lib") == 0);
	assert_true(removal_conflicts(since, NULL));
	assert_false(removal_conflicts(ctime_of("lib"), NULL));
}

TEST(a_stale_read_is_a_conflict_under_an_agent_that_notes_only_times)
{
	put("lib/deep/file");
	assert_true(chmod("lib/deep/file", 0644) == 0);
	assert_false(removal_conflicts(UINT64_MAX, "host"));
	assert_true(removal_conflicts(UINT64_MAX, "older"));
}

TEST(a_link_longer_than_any_path_is_dropped)
{
	struct change link = { .path = "link", .new_mode = S_IFLNK };
	char data[sizeof(uint64_t) + PATH_MAX];

	memset(data, 'x', sizeof(data));
	for (uint64_t size = PATH_MAX - 1; size <= PATH_MAX; size++) {
		store_be64(data, size);
		assert_true(changes_take_data(&(struct changes){ &link, 1 }, data, sizeof(data),
					      &(struct err){ 0 }));
		assert_int_equal(link.vanished, size == PATH_MAX);
	}
}

TEST(holds_go_by_whole_names_in_any_case)
{
	assert_int_equal(hold_for_path("a/.Git/hooks/x", false), HOLD_RUNS_CODE);
	assert_int_equal(hold_for_path("a/.git", false), HOLD_RUNS_CODE);
	assert_int_equal(hold_for_path(".git/commondir", false), HOLD_RUNS_CODE);
	assert_int_equal(hold_for_path(".git/modules/m/config", false), HOLD_RUNS_CODE);
	assert_int_equal(hold_for_path(".git/refs/heads/config", false), HOLD_GIT_DATA);
	assert_int_equal(hold_for_path("a/.VSCode/tasks.json", false), HOLD_RUNS_CODE);
	assert_int_equal(hold_for_path(".gitignore", false), HOLD_NONE);
	assert_int_equal(hold_for_path("head/a.envrc", false), HOLD_NONE);
	assert_int_equal(hold_for_path("src/Head", true), HOLD_NONE);
	assert_int_equal(hold_for_path("bin/head", false), HOLD_RUNS_CODE);
}

/* Each line is one letter. */
static void add_random_lines(struct buf *text, size_t count, size_t letters)
{
	while (count--)
		buf_printf(text, "%c\n", (int)('a' + random_below(letters)));
}

static void apply_hunks(struct buf *out, const struct buf *old, const char *hunks)
{
	size_t at = 0;

	for (const char *line = hunks; *line; line = strchr(line, '\n') + 1) {
		if (*line == '@') {
			size_t start = strtoul(line + strlen("@@ -"), NULL, 10);

			for (; at + 2 < 2 * start; at += 2)
				buf_add(out, old->data + at, 2);
			continue;
		}
		if (*line != '-')
			buf_add(out, line + 1, 2);
		if (*line != '+') {
			assert_int_equal(line[1], buf_str(old)[at]);
			at += 2;
		}
	}
	buf_add_str(out, buf_str(old) + at);
}

static size_t common_lines(const struct buf *a, const struct buf *b)
{
	AUTO(free) size_t *row = xcalloc(b->len / 2 + 1, sizeof(*row));

	for (size_t i = 0; i < a->len / 2; i++)
		for (size_t j = 0, diagonal = 0; j < b->len / 2; j++) {
			size_t above = row[j + 1];

			row[j + 1] = a->data[2 * i] == b->data[2 * j] ? diagonal + 1
								      : MAX(above, row[j]);
			diagonal = above;
		}
	return row[b->len / 2];
}

TEST(hunks_lead_to_the_new_text_by_the_fewest_edits)
{
	for (int round = 0; round < 1000; round++) {
		AUTO(buf_release) struct buf old = { 0 };
		AUTO(buf_release) struct buf new = { 0 };
		AUTO(buf_release) struct buf hunks = { 0 };
		AUTO(buf_release) struct buf result = { 0 };
		size_t most = round < 6 ? 6000 : 40, letters = 1 + random_below(round % 2 ? 26 : 3);

		add_random_lines(&old, random_below(most), letters);
		add_random_lines(&new, random_below(most), letters);

		struct line_counts counts = lines_diff(&hunks, (struct bytes){ old.data, old.len },
						       (struct bytes){ new.data, new.len });

		apply_hunks(&result, &old, buf_str(&hunks));
		assert_string_equal(buf_str(&result), buf_str(&new));
		if (most < 100)
			assert_int_equal(counts.removed, old.len / 2 - common_lines(&old, &new));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_tidy_tree_is_accepted),
		test_in_temp_dir(no_list_reaches_outside_or_what_is_hidden_or_held),
		test_in_temp_dir(a_file_that_the_host_moved_in_with_its_directory_is_a_conflict),
		test_in_temp_dir(a_stale_read_is_a_conflict_under_an_agent_that_notes_only_times),
		cmocka_unit_test(a_link_longer_than_any_path_is_dropped),
		cmocka_unit_test(holds_go_by_whole_names_in_any_case),
		cmocka_unit_test(hunks_lead_to_the_new_text_by_the_fewest_edits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
