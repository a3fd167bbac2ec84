/* The file server's locks, against a model with one entry for each byte. */
#include "tests/unit/unit.h"

#include "tests/unit/mount_arena.h"
#include "vm/mounts/listing.h"
#include "vm/mounts/own.h"

#define OWNERS 3
#define BYTES 12

static struct arena_reply ask(struct fs *fs, uint32_t opcode, uint64_t node, const void *in,
			      size_t size)
{
	AUTO(buf_release) struct buf body = { 0 };

	arena_discard_output(fs);
	buf_add(&body, in, size);
	return arena_ask(fs, opcode, node, &body);
}

static uint64_t look_up(struct fs *fs, const char *name)
{
	struct entry_out entry = { 0 };

	/* No lookup is then held for a listing. */
	fs->shares[0]->root->lone_lookups = LISTED;

	struct arena_reply reply =
		ask(fs, OP_LOOKUP, fs->shares[0]->root->id, name, strlen(name) + 1);

	if (!reply.error)
		memcpy(&entry, reply.data, sizeof(entry));
	return entry.node;
}

static int set_lock(struct fs *fs, uint64_t node, struct files_lock lock)
{
	struct arena_reply reply = ask(fs, OP_SETLK, node, &lock, sizeof(lock));
	struct files_lock_reply body;

	if (reply.error)
		return reply.error;
	memcpy(&body, reply.data, sizeof(body));
	return body.blocker.type == FILES_LOCK_NONE ? 0 : EAGAIN;
}

static uint32_t seen_by_host(int fd, uint64_t byte)
{
	struct files_lock found = { .type = FILES_LOCK_NONE };

	host_test_lock(fd, &(struct files_lock){ 0, byte, byte, FILES_LOCK_WRITE }, &found);
	return found.type;
}

static bool clash(uint32_t one, uint32_t other)
{
	return one != FILES_LOCK_NONE && other != FILES_LOCK_NONE &&
	       (one == FILES_LOCK_WRITE || other == FILES_LOCK_WRITE);
}

/* Owner 0 is a program of the host's. */
TEST(the_host_holds_exactly_what_the_guests_programs_do)
{
	AUTO(fs_free) struct fs *fs = arena_new();
	AUTO(close) int fd = open("rw/file", O_RDWR | O_CLOEXEC);
	uint64_t file = look_up(fs, "file");
	uint32_t model[OWNERS + 1][BYTES];

	for (size_t i = 0; i < (size_t)(OWNERS + 1) * BYTES; i++)
		model[i / BYTES][i % BYTES] = FILES_LOCK_NONE;
	for (int step = 0; step < 5000; step++) {
		struct files_lock lock = { random_below(OWNERS + 1), random_below(BYTES) };
		bool is_free = true;

		lock.end = lock.start + random_below(BYTES - lock.start);
		lock.type = (uint32_t)random_below(4);
		lock.type = MIN(lock.type, FILES_LOCK_NONE);
		for (size_t owner = 0; owner <= OWNERS; owner++)
			for (size_t at = lock.start; at <= lock.end && owner != lock.owner; at++)
				is_free &= !clash(model[owner][at], lock.type);
		assert_int_equal(lock.owner ? !set_lock(fs, file, lock) : host_lock(fd, &lock),
				 is_free);
		for (size_t at = 0; at < BYTES; at++) {
			uint32_t held = FILES_LOCK_NONE;

			if (is_free && at >= lock.start && at <= lock.end)
				model[lock.owner][at] = lock.type;
			for (size_t owner = 1; owner <= OWNERS; owner++)
				held = MIN(held, model[owner][at]);
			assert_int_equal(seen_by_host(fd, at), held);
		}
	}
}

TEST(locks_and_locked_files_are_bounded)
{
	AUTO(fs_free) struct fs *fs = arena_new();
	const struct files_lock all = { 1, 0, FILES_LOCK_END, FILES_LOCK_NONE };
	const struct files_lock first = { 1, 0, 0, FILES_LOCK_WRITE };
	uint64_t file = look_up(fs, "file"), count = 0;

	arena_put("rw/other", "");
	fs->limits.locked_files = 1;
	while (!set_lock(fs, file, (struct files_lock){ 1, 2 * count, 2 * count }))
		count++;
	assert_int_equal(count, FS_LOCKS_MAX);
	assert_int_equal(set_lock(fs, file, all), 0);
	assert_int_equal(set_lock(fs, file, first), 0);
	assert_int_equal(set_lock(fs, look_up(fs, "other"), first), ENOLCK);
	assert_int_equal(set_lock(fs, file, all), 0);
	assert_int_equal(set_lock(fs, look_up(fs, "other"), first), 0);
}

TEST(a_malformed_lock_is_refused)
{
	static const struct files_lock locks[] = {
		{ .start = 2, .end = 1 },
		{ .end = UINT64_MAX },
		{ .type = FILES_LOCK_NONE + 1 },
		{ .kind = FILES_LOCK_KINDS },
		{ .end = 5, .kind = FILES_LOCK_FLOCK },
	};
	AUTO(fs_free) struct fs *fs = arena_new();

	for (size_t i = 0; i < ARRAY_SIZE(locks); i++)
		assert_int_equal(set_lock(fs, look_up(fs, "file"), locks[i]), EINVAL);
	assert_int_equal(set_lock(fs, look_up(fs, "link"), (struct files_lock){ 0 }), EINVAL);
}

static int make_lock_dir(struct fs *fs)
{
	const struct {
		struct mkdir_in in;
		char name[sizeof("a.lock")];
	} body = { { 0755 }, "a.lock" };

	return ask(fs, OP_MKDIR, fs->shares[0]->root->id, &body, sizeof(body)).error;
}

TEST(a_lock_that_the_host_had_during_the_guests_rmdir_is_not_free_at_once)
{
	AUTO(fs_free) struct fs *fs = arena_new();
	AUTO(dir_close) struct dir dir = DIR_INIT;

	assert_int_equal(mkdir("rw/a.lock", 0755), 0);
	fs_read_changes(fs);
	assert_int_equal(dir_open(&dir, fs, fs->shares[0]->root), 0);

	/* The steps of the request, with the host's turn between them. */
	assert_int_equal(rmdir("rw/a.lock"), 0);
	own_name_change(&dir, "a.lock", CHANGED_NAME_REMOVED, NULL);
	assert_int_equal(mkdir("rw/a.lock", 0755), 0);
	assert_int_equal(rmdir("rw/a.lock"), 0);
	own_end_request(fs, false);

	assert_int_equal(make_lock_dir(fs), EEXIST);
	fs->acknowledged[FILES_LANE_CACHE] = fs->last_token;
	assert_int_equal(make_lock_dir(fs), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		test_in_temp_dir(the_host_holds_exactly_what_the_guests_programs_do),
		test_in_temp_dir(locks_and_locked_files_are_bounded),
		test_in_temp_dir(a_malformed_lock_is_refused),
		test_in_temp_dir(
			a_lock_that_the_host_had_during_the_guests_rmdir_is_not_free_at_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
