/* The journal of applies, with the host editing meanwhile and with kills at any moment. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "util/files.h"
#include "util/text.h"
#include "vm/review/session.h"

#define FILE_COUNT 12

static struct short_text file_name(size_t index)
{
	struct short_text name;

	snprintf(name.text, sizeof(name.text), "top/%02zu", index);
	return name;
}

static bool write_text(const char *path, int flags, const char *text)
{
	AUTO(close) int fd = open(path, O_WRONLY | O_CREAT | flags, 0644);

	return write_all(fd, text, strlen(text));
}

/* Of each three names the guest replaces one, removes one and adds one. */
static void begin(struct review *review)
{
	struct err err = { 0 };
	struct host_stat st;

	assert_true(remove_tree("top", &err) && make_dirs("top", &err));
	review->folder.root = host_open_dir(AT_FDCWD, "top");
	review->folder.host_path = realpath("top", NULL);
	for (size_t i = 0; i < FILE_COUNT; i++) {
		const struct short_text path = file_name(i);

		assert_true(i % 3 == 2 || write_text(path.text, 0, "host\n"));
		assert_true(folder_stat(&review->folder, path_name(path.text), &st, &err));

		struct change *change = changes_add(&review->changes, path_name(path.text), &st);

		change->new_mode = i % 3 == 1 ? 0 : S_IFREG | 0644;
		change->data = "guest\n";
		change->size = strlen(change->data);
	}
}

static bool apply(struct review *review, struct err *err)
{
	AUTO(journal_close) struct journal journal = JOURNAL_INIT;

	journal.origin = (struct origin){ review->folder.host_path, "top" };
	return journal_open(&journal, "state", err) &&
	       changes_apply(&review->changes, &review->folder, &journal,
			     &(struct apply_options){ 0 }, err);
}

static bool undo(const struct review *review, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *result = review_undo(
		"state", &(struct undo_request){ .cwd = review->folder.host_path }, err);

	return cJSON_IsTrue(json_get(result, "applied"));
}

static char *read_all(void)
{
	AUTO(strlist_release) struct strlist paths = { 0 };
	struct buf all = { 0 };

	assert_true(list_dir_paths("top", "", &paths, &(struct err){ 0 }));
	for (size_t i = 0; i < paths.count; i++) {
		buf_printf(&all, "%s:", paths.items[i]);
		assert_true(read_file(paths.items[i], 64 * MIB, &all, &(struct err){ 0 }));
	}
	return buf_detach(&all);
}

/* Waits until the apply has reached one of its files, so that no time has to be guessed. */
static void await_progress(size_t index, const atomic_int *over)
{
	bool existed = index % 3 != 2;
	struct stat st;

	while (!(over && *over) && (stat(file_name(index).text, &st) == 0) == existed &&
	       (!existed || st.st_size == strlen("host\n")))
		;
}

/* Appends, or saves by a rename as an editor does. */
static bool edit(int number, bool by_rename)
{
	const struct short_text path = file_name(random_below(FILE_COUNT));
	AUTO(buf_release) struct buf text = { 0 };

	if (by_rename)
		read_file(path.text, MIB, &text, &(struct err){ 0 });
	buf_printf(&text, "<%d>", number);
	if (!by_rename)
		return write_text(path.text, O_APPEND, text.data);
	return write_text("saved", O_TRUNC, text.data) && rename("saved", path.text) == 0;
}

TEST(no_host_edit_during_an_apply_is_lost)
{
	atomic_int *over = mmap(NULL, sizeof(*over), PROT_READ | PROT_WRITE,
				MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	const int edits = 40;

	for (int round = 0; round < 24; round++) {
		AUTO(review_close) struct review review = REVIEW_INIT;
		size_t trigger = random_below(FILE_COUNT);
		struct err err = { 0 };
		int status;

		begin(&review);
		*over = false;

		pid_t editor = fork();

		if (!editor) {
			await_progress(trigger, over);
			for (int i = 0; i < edits; i++)
				if (!edit(i, round % 2 && random_below(2)))
					_exit(1);
			_exit(0);
		}

		bool ended_well = apply(&review, &err) || err.kind == ERR_CONFLICT;

		*over = true;
		assert_true(waitpid(editor, &status, 0) == editor && status == 0 && ended_well);

		AUTO(free) char *all = read_all();

		for (int i = 0; i < edits; i++) {
			AUTO(free) char *mark = xasprintf("<%d>", i);

			assert_contains(all, mark);
		}
		assert_null(strstr(all, APPLY_DRAFT));
	}
	munmap(over, sizeof(*over));
}

TEST(an_apply_that_is_killed_anywhere_can_be_undone)
{
	for (size_t trigger = 0; trigger < FILE_COUNT; trigger++) {
		AUTO(review_close) struct review review = REVIEW_INIT;
		struct err err = { 0 };

		begin(&review);

		AUTO(free) char *before = read_all();
		pid_t applier = fork();

		if (!applier)
			_exit(!apply(&review, &err));
		await_progress(trigger, NULL);
		kill(applier, SIGKILL);
		waitpid(applier, NULL, 0);
		assert_true(undo(&review, &err));

		AUTO(free) char *after = read_all();

		assert_string_equal(after, before);
	}
}

static size_t apply_and_list(struct strlist *entries)
{
	AUTO(review_close) struct review review = REVIEW_INIT;
	struct err err = { 0 };

	begin(&review);
	strlist_release(entries);
	assert_true(apply(&review, &err) && list_dir_paths("state/undo", "entry-", entries, &err));
	return entries->count;
}

TEST(the_oldest_applies_make_room)
{
	AUTO(strlist_release) struct strlist entries = { 0 };

	assert_int_equal(apply_and_list(&entries), 1);
	for (int i = 2; i < JOURNAL_MAX_ENTRIES; i++) {
		AUTO(free) char *path = xasprintf("state/undo/entry-%010d", i);

		assert_true(write_text(path, 0, ""));
	}
	assert_int_equal(apply_and_list(&entries), JOURNAL_MAX_ENTRIES);
	assert_string_equal(entries.items[0], "state/undo/entry-0000000001");
	assert_int_equal(apply_and_list(&entries), JOURNAL_MAX_ENTRIES);
	assert_string_equal(entries.items[0], "state/undo/entry-0000000002");
	assert_int_equal(truncate(entries.items[JOURNAL_MAX_ENTRIES - 2], JOURNAL_MAX_BYTES), 0);
	assert_int_equal(apply_and_list(&entries), 2);
	assert_string_equal(entries.items[0], "state/undo/entry-0000000101");
}

TEST(a_damaged_entry_leads_nowhere_else)
{
	AUTO(strlist_release) struct strlist entries = { 0 };
	size_t accepted = 0;

	apply_and_list(&entries);
	for (int round = 0; round < 3000; round++) {
		AUTO(buf_release) struct buf data = { 0 };
		AUTO(entry_release) struct entry entry = { 0 };

		assert_true(read_file(entries.items[0], MIB, &data, &(struct err){ 0 }));
		random_mutate(&data);
		accepted += entry_parse(&entry, data.data, data.len, &(struct err){ 0 });
		for (const struct step *step = entry.steps;
		     step && step < entry.steps + entry.count; step++)
			assert_true(*step->path != '/' && !streq(step->path, "..") &&
				    step->old_data + step->old_size <= data.data + data.len);
	}
	assert_in_range(accepted, 100, 2999);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		test_in_temp_dir(no_host_edit_during_an_apply_is_lost),
		test_in_temp_dir(an_apply_that_is_killed_anywhere_can_be_undone),
		test_in_temp_dir(the_oldest_applies_make_room),
		test_in_temp_dir(a_damaged_entry_leads_nowhere_else),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
