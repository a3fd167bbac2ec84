/* The file server's part in conflicts: what the guest has read, and the base of a change. */
#include "tests/unit/unit.h"

#include <stdio.h>

#include "tests/unit/mount_arena.h"
#include "vm/mounts/bases.h"
#include "vm/mounts/fingerprint.h"
#include "vm/mounts/listing.h"
#include "vm/mounts/originals.h"
#include "vm/review/inventory.h"

static struct fs *new_cow_server(void)
{
	struct fs *fs = arena_new();

	arena_put("ro/.env", ARENA_SECRET);
	fs->shares[1]->spec.copy_on_write = true;
	return fs;
}

static uint64_t top_of(const struct fs *fs)
{
	return fs->shares[1]->root->id;
}

static uint64_t look_up(struct fs *fs, uint64_t dir, const char *name)
{
	AUTO(buf_release) struct buf body = { 0 };
	struct entry_out entry;

	/* Or else the reply might wait for the relay to list the directory. */
	node_by_id(fs, dir)->lone_lookups = LISTED;
	buf_add(&body, name, strlen(name) + 1);
	memcpy(&entry, arena_ask(fs, OP_LOOKUP, dir, &body).data, sizeof(entry));
	return entry.node;
}

static void read_start_of(struct fs *fs, uint64_t node)
{
	AUTO(buf_release) struct buf body = { 0 };

	buf_add(&body, &(struct io_in){ .size = 4096 }, sizeof(struct io_in));
	assert_int_equal(arena_ask(fs, OP_READ, node, &body).error, 0);
}

static void acknowledge_all(struct fs *fs)
{
	fs_catch_up(fs);
	fs->acknowledged[FILES_LANE_CACHE] = fs->awaited[FILES_LANE_CACHE];
}

static struct arena_reply send_ask(struct fs *fs, const char *paths, size_t len)
{
	AUTO(buf_release) struct buf body = { 0 };
	char buffer[COW_ASK_SIZE] = "";

	memcpy(buffer, paths, len);
	buf_add(&body, &(struct ioctl_in){ .command = COW_ASK }, sizeof(struct ioctl_in));
	buf_add(&body, buffer, sizeof(buffer));
	arena_discard_output(fs);
	return arena_ask(fs, OP_IOCTL, top_of(fs), &body);
}

static void fetch(struct fs *fs, const char *paths, size_t len, struct buf *answer)
{
	for (struct arena_reply reply = send_ask(fs, paths, len);
	     !reply.error && reply.len > sizeof(struct ioctl_out); reply = send_ask(fs, "", 0))
		buf_add(answer, reply.data + sizeof(struct ioctl_out),
			reply.len - sizeof(struct ioctl_out));
}

static void ask(struct fs *fs, const char *path, struct inventory *answer)
{
	AUTO(buf_release) struct buf records = { 0 };

	inventory_release(answer);
	fetch(fs, path, strlen(path), &records);
	assert_true(inventory_parse(answer, buf_str(&records), records.len, &(struct err){ 0 }));
}

static struct cow_base base_of(struct fs *fs, const char *asked, const char *path)
{
	AUTO(inventory_release) struct inventory answer = { 0 };

	ask(fs, asked, &answer);
	assert_non_null(listed_find(&answer.shadows, path));
	return listed_find(&answer.shadows, path)->base;
}

static void assert_content(struct cow_base base, const char *text)
{
	assert_int_equal(base.kind, BASE_CONTENT);
	assert_memory_equal(base.digest, fingerprint_of_data(S_IFREG, text, strlen(text)).digest,
			    sizeof(base.digest));
}

TEST(a_file_is_copied_once_however_often_it_is_asked_for)
{
	AUTO(fs_free) struct fs *fs = new_cow_server();
	AUTO(buf_release) struct buf answer = { 0 };
	AUTO(buf_release) struct buf once = { 0 };
	AUTO(buf_release) struct buf later = { 0 };

	reads_set_home(fs->reads, ".");
	fetch(fs, "file", sizeof("file"), &answer);
	originals_load(".", &once);
	fetch(fs, "file\0file", sizeof("file\0file"), &answer);
	originals_load(".", &later);
	assert_true(once.len > 0);
	assert_int_equal(later.len, once.len);
}

TEST(a_file_is_in_doubt_until_the_guest_has_heard_of_its_change)
{
	AUTO(fs_free) struct fs *fs = new_cow_server();

	look_up(fs, top_of(fs), "file");
	look_up(fs, look_up(fs, top_of(fs), "dir"), "file");
	look_up(fs, top_of(fs), "new");
	assert_content(base_of(fs, "file", "file"), "public");
	assert_int_equal(base_of(fs, "new", "new").kind, BASE_ABSENT);

	arena_put("ro/file", "edited");
	arena_put("ro/new", "made");
	arena_put("ro/dir/added", "added");
	assert_int_equal(base_of(fs, "file", "file").kind, BASE_UNKNOWN);
	assert_int_equal(base_of(fs, "new", "new").kind, BASE_UNKNOWN);
	assert_int_equal(base_of(fs, "dir", "dir/added").kind, BASE_UNKNOWN);
	assert_content(base_of(fs, "dir/file", "dir/file"), "public");
	acknowledge_all(fs);
	assert_content(base_of(fs, "file", "file"), "edited");
	assert_content(base_of(fs, "dir", "dir/added"), "added");

	assert_int_equal(rename("ro/dir", "ro/moved"), 0);
	assert_int_equal(base_of(fs, "dir/file", "dir/file").kind, BASE_UNKNOWN);
}

TEST(a_read_that_crosses_a_change_is_of_no_known_version)
{
	AUTO(fs_free) struct fs *fs = new_cow_server();
	uint64_t file = look_up(fs, top_of(fs), "file");
	uint64_t inner = look_up(fs, look_up(fs, top_of(fs), "dir"), "file");

	arena_put("ro/file", "longer than the guest thinks");
	read_start_of(fs, file);
	assert_int_equal(rename("ro/dir", "ro/moved"), 0);
	assert_true(make_dirs("ro/dir", &(struct err){ 0 }));
	arena_put("ro/dir/file", "another");
	read_start_of(fs, inner);
	acknowledge_all(fs);
	assert_int_equal(base_of(fs, "file", "file").kind, BASE_UNKNOWN);
	assert_int_equal(base_of(fs, "dir/file", "dir/file").kind, BASE_UNKNOWN);
	read_start_of(fs, file);
	arena_put("ro/file", "later");
	acknowledge_all(fs);
	assert_content(base_of(fs, "file", "file"), "longer than the guest thinks");
}

TEST(past_the_limit_of_doubts_everything_is_in_doubt)
{
	AUTO(fs_free) struct fs *fs = new_cow_server();

	for (size_t i = 0; i < DOUBTS_MAX; i++)
		drop_name(fs, fs->shares[1]->root, "other");
	assert_false(is_in_doubt(fs, fs->shares[1], "file", "file"));
	drop_name(fs, fs->shares[1]->root, "other");
	assert_true(is_in_doubt(fs, fs->shares[1], "file", "file"));
	acknowledge_all(fs);
	assert_content(base_of(fs, "file", "file"), "public");
}

TEST(an_answer_comes_in_parts_and_reads_only_so_much)
{
	AUTO(fs_free) struct fs *fs = new_cow_server();
	AUTO(inventory_release) struct inventory answer = { 0 };
	const size_t large = BASES_READ_MAX / FINGERPRINT_CONTENT_MAX;
	size_t by_content = 0;

	assert_int_equal(unlink("ro/dir/file"), 0);
	for (size_t i = 0; i < 300; i++) {
		AUTO(free) char *path = xasprintf("ro/dir/%zu", i);

		arena_put(path, "");
		assert_int_equal(truncate(path, FINGERPRINT_CONTENT_MAX), 0);
	}
	ask(fs, "dir", &answer);
	assert_int_equal(answer.shadows.count, 301);
	for (size_t i = 0; i < answer.shadows.count; i++)
		by_content += answer.shadows.items[i].base.kind == BASE_CONTENT;
	assert_int_equal(by_content, large);
}

TEST(no_question_tells_of_what_is_hidden_or_outside)
{
	static const char *const parts[] = { "dir",  "file", "link", "..", ".",       "",
					     ".env", "/",    "/",    "/",  "outside", "rw" };
	AUTO(fs_free) struct fs *fs = new_cow_server();
	const struct cow_base secret =
		fingerprint_of_data(S_IFREG, ARENA_SECRET, strlen(ARENA_SECRET));
	size_t answered = 0;

	arena_put("ro/dir/.env", ARENA_SECRET);
	for (int round = 0; round < 5000; round++) {
		AUTO(buf_release) struct buf paths = { 0 };
		AUTO(buf_release) struct buf answer = { 0 };

		for (size_t i = random_below(8); i--;) {
			const char *part = RANDOM_ITEM(parts);

			buf_add(&paths, part, MAX(strlen(part), 1));
		}
		fetch(fs, buf_str(&paths), paths.len, &answer);
		answered += answer.len > 0;
		assert_null(
			memmem(buf_str(&answer), answer.len, secret.digest, sizeof(secret.digest)));
		if (!memmem(buf_str(&paths), paths.len, "env", 3))
			assert_null(memmem(buf_str(&answer), answer.len, "env", 3));
	}
	assert_in_range(answered, 3000, 5000);
}

static struct reads *open_reads(void)
{
	struct reads *reads = reads_new();

	assert_true(reads_keep_in(reads, ".", "reads", &(struct err){ 0 }));
	return reads;
}

TEST(reads_outlast_a_file_that_was_cut_short)
{
	uint64_t newest[20] = { 0 };

	for (int round = 0; round < 50; round++) {
		AUTO(reads_free) struct reads *reads = open_reads();
		AUTO(buf_release) struct buf stored = { 0 };
		struct reading reading;

		for (size_t i = 0; i < ARRAY_SIZE(newest); i++) {
			const char path[] = { (char)('a' + i), '\0' };

			assert_int_equal(reads_find(reads, "key", path, &reading), newest[i] > 0);
			assert_int_equal(reading.size, newest[i]);
			assert_false(reads_find(reads, "other", path, &reading));
			if (random_below(4))
				continue;
			reading = (struct reading){ { BASE_CONTENT },
						    newest[i] = 1 + random_below(99) };
			assert_true(reads_put(reads, "key", path, &reading));
		}
		read_file("reads", MIB, &stored, &(struct err){ 0 });
		assert_in_range(stored.len, 0, 2 * ARRAY_SIZE(newest) * 100);

		AUTO(close) int fd = open("reads", O_WRONLY | O_APPEND | O_CLOEXEC);

		write_all(fd, buf_str(&stored), MIN(stored.len, random_below(40)));
	}
}

TEST(past_the_limit_of_reads_any_file_may_have_been_read)
{
	AUTO(reads_free) struct reads *reads = reads_new();
	struct reading reading;
	char path[16];

	for (int i = 0; i <= READS_MAX; i++) {
		if (i >= READS_MAX - 1)
			assert_int_equal(reads_find(reads, "key", "unread", &reading),
					 i == READS_MAX);
		snprintf(path, sizeof(path), "%d", i);
		assert_true(reads_put(reads, "key", path, &(struct reading){ { BASE_CONTENT } }));
	}
	assert_true(reads_find(reads, "key", path, &reading));
	assert_int_equal(reading.version.kind, BASE_UNKNOWN);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		test_in_temp_dir(a_file_is_copied_once_however_often_it_is_asked_for),
		test_in_temp_dir(a_file_is_in_doubt_until_the_guest_has_heard_of_its_change),
		test_in_temp_dir(a_read_that_crosses_a_change_is_of_no_known_version),
		test_in_temp_dir(past_the_limit_of_doubts_everything_is_in_doubt),
		test_in_temp_dir(an_answer_comes_in_parts_and_reads_only_so_much),
		test_in_temp_dir(no_question_tells_of_what_is_hidden_or_outside),
		test_in_temp_dir(reads_outlast_a_file_that_was_cut_short),
		cmocka_unit_test(past_the_limit_of_reads_any_file_may_have_been_read),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
