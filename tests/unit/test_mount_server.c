/* The file server, against a guest that sends whatever it likes. */
#include "tests/unit/unit.h"

#include <stdio.h>

#include "tests/unit/mount_arena.h"
#include "util/os.h"
#include "util/thread.h"
#include "vm/mounts/listing.h"

static struct arena_reply ask_named(struct fs *fs, uint32_t opcode, uint64_t node, const void *in,
				    size_t size, const char *const *names)
{
	AUTO(buf_release) struct buf body = { 0 };

	if (size)
		buf_add(&body, in, size);
	for (; names && *names; names++)
		buf_add(&body, *names, strlen(*names) + 1);
	return arena_ask(fs, opcode, node, &body);
}

#define ASK(fs, opcode, node, in, names) ask_named(fs, opcode, node, &(in), sizeof(in), names)

/* 0 if there is none. */
static uint64_t node_in(struct arena_reply reply)
{
	struct entry_out entry = { 0 };

	if (!reply.error && reply.len >= sizeof(entry))
		memcpy(&entry, reply.data, sizeof(entry));
	return entry.node;
}

static uint64_t look_up(struct fs *fs, uint64_t dir, const char *name)
{
	return node_in(ask_named(fs, OP_LOOKUP, dir, NULL, 0, STRINGS(name)));
}

static uint64_t top(const struct fs *fs, size_t share)
{
	return fs->shares[share]->root->id;
}

static struct arena_reply read_node(struct fs *fs, uint64_t node)
{
	const struct io_in in = { .size = 4096 };

	return ASK(fs, OP_READ, node, in, NULL);
}

/* name is NULL for an order that has none. */
static bool has_order(const struct fs *fs, uint32_t type, uint64_t node, const char *name)
{
	struct files_order order;

	for (size_t at = 0; at < fs->out.len; at += order.len) {
		memcpy(&order, fs->out.data + at, MIN(sizeof(order), fs->out.len - at));
		if (!order.zero && order.type == type && order.node == node &&
		    (!name || streq(fs->out.data + at + sizeof(order), name)))
			return true;
	}
	return false;
}

static size_t open_descriptors(void)
{
	size_t count = 0;

	for (int fd = 0; fd < 1024; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

static const char *random_name(void)
{
	static const char *const names[] = {
		"dir",  "dir",  "dir",  "file", "file", "link", "a",          "b",         "keep",
		"safe", ".env", ".ENV", "own",  "..",   ".",    "../outside", "link/file", "",
	};

	return RANDOM_ITEM(names);
}

static uint64_t random_node(const struct fs *fs)
{
	size_t skip = random_below(fs->by_id.count);
	const struct node *node = TAILQ_FIRST(&fs->nodes);

	while (skip--)
		node = TAILQ_NEXT(node, all);
	return random_below(50) ? node->id : random_below(fs->last_node + 2);
}

/* Well formed, but with no regard for what a kernel would send. */
static void send_random_request(struct fs *fs)
{
	static const uint32_t types[] = { S_IFREG, S_IFIFO, S_IFCHR, S_IFBLK, S_IFDIR, S_IFLNK };
	const char *const *one = STRINGS(random_name());
	uint64_t node = random_node(fs), other = random_node(fs), count = random_below(3);
	uint32_t mode = (uint32_t)random_below(010000) | (random_below(8) ? S_IRWXU : 0);
	const struct setattr_in setattr = { (uint32_t)random_u64(), .size = count, .mode = mode };
	const struct mknod_in mknod = { RANDOM_ITEM(types) | mode, 0x103 };
	const struct mkdir_in mkdir = { mode };
	const struct create_in create = { (uint32_t)random_u64(), S_IFREG | mode };
	const struct rename_in rename = { other, random_below(2) ? 0 : (uint32_t)random_below(8) };
	const struct io_in write = { .size = (uint32_t)strlen(*one) + 1 }, read = { .size = 4096 };
	const struct fallocate_in fallocate = { .length = 100, .mode = (uint32_t)random_below(20) };
	const struct xattr_in xattr = { (uint32_t)strlen(*one) + 1 };
	const struct {
		uint32_t opcode;
		const void *in;
		size_t size;
		const char *const *names;
	} requests[] = {
		{ OP_LOOKUP, NULL, 0, one },
		{ OP_LOOKUP, NULL, 0, one },
		{ OP_FORGET, &count, sizeof(count) },
		{ OP_SETATTR, &setattr, sizeof(setattr) },
		{ OP_SYMLINK, NULL, 0, STRINGS(*one, arena_target(random_u64())) },
		{ OP_MKNOD, &mknod, sizeof(mknod), one },
		{ OP_MKDIR, &mkdir, sizeof(mkdir), one },
		{ OP_CREATE, &create, sizeof(create), one },
		{ OP_UNLINK, NULL, 0, one },
		{ OP_RMDIR, NULL, 0, one },
		{ OP_RENAME2, &rename, sizeof(rename), STRINGS(*one, random_name()) },
		{ OP_RENAME2, &rename, sizeof(rename), STRINGS(*one, random_name()) },
		{ OP_LINK, &other, sizeof(other), one },
		{ OP_SETXATTR, &xattr, sizeof(xattr), STRINGS("user.key", *one) },
		{ OP_GETXATTR, &xattr, sizeof(xattr), STRINGS("user.key") },
		{ OP_LISTXATTR, &xattr, sizeof(xattr) },
		{ OP_REMOVEXATTR, NULL, 0, STRINGS("user.key") },
		{ OP_READ, &read, sizeof(read) },
		{ OP_READDIRPLUS, &read, sizeof(read) },
		{ OP_WRITE, &write, sizeof(write), one },
		{ OP_FALLOCATE, &fallocate, sizeof(fallocate) },
		{ OP_READLINK },
		{ OP_GETATTR },
	};
	size_t i = random_below(ARRAY_SIZE(requests));

	ask_named(fs, requests[i].opcode, node, requests[i].in, requests[i].size,
		  requests[i].names);
	arena_discard_output(fs);
}

/* Turns names into symlinks and back, between any two of the server's system calls. */
static void *swap_names(void *pace)
{
	char byte;

	while (read(*(int *)pace, &byte, 1) > 0) {
		for (int i = 0; i < 3; i++) {
			os_exchange("rw/dir", "rw/swap-dir");
			os_exchange("rw/file", "rw/swap-file");
		}
	}
	return NULL;
}

static void attack_one_arena(bool racing)
{
	AUTO(fs_free) struct fs *fs = arena_new();
	AUTO(free) char *before = arena_protected();
	int pace[2];

	assert_true(os_pipe(pace));
	assert_int_equal(symlink("../outside/dir", "rw/swap-dir"), 0);
	assert_int_equal(symlink("../outside/file", "rw/swap-file"), 0);

	pthread_t swapper = thread_start(swap_names, &pace[0]);

	fs->limits.watches = random_below(8);
	for (int i = 0; i < 1500; i++) {
		assert_true(write_all(pace[1], "", racing));
		send_random_request(fs);
		if (!random_below(40))
			fs_catch_up(fs);
	}
	close(pace[1]);
	pthread_join(swapper, NULL);
	close(pace[0]);

	AUTO(free) char *after = arena_protected();

	assert_string_equal(after, before);
}

static void clear_arena(void)
{
	for (const char *const *dir = STRINGS("rw", "ro", "outside"); *dir; dir++)
		assert_true(remove_tree(*dir, &(struct err){ 0 }));
}

TEST(no_sequence_of_requests_escapes)
{
	size_t descriptors = open_descriptors();

	for (int round = 0; round < 30; round++) {
		attack_one_arena(round % 3 == 0);
		clear_arena();
	}
	assert_int_equal(open_descriptors(), descriptors);
}

TEST(hidden_names_cannot_be_used_or_uncovered)
{
	AUTO(fs_free) struct fs *fs = arena_new();
	uint64_t root = top(fs, 0), file = look_up(fs, root, "file");
	const struct rename_in here = { root };

	assert_int_equal(look_up(fs, root, ".env"), 0);
	assert_int_equal(look_up(fs, look_up(fs, root, "keep"), "safe"), 0);
	assert_int_equal(ASK(fs, OP_RENAME2, root, here, STRINGS(".env", "x")).error, ENOENT);
	assert_int_equal(ASK(fs, OP_RENAME2, root, here, STRINGS("file", ".env")).error, EACCES);
	assert_int_equal(ASK(fs, OP_RENAME2, root, here, STRINGS("keep", "x")).error, EPERM);
	assert_int_equal(ASK(fs, OP_LINK, root, file, STRINGS(".env")).error, EACCES);
	assert_int_equal(ask_named(fs, OP_UNLINK, root, NULL, 0, STRINGS(".env")).error, ENOENT);
}

TEST(a_move_under_a_guest_only_pattern_tells_mv_to_copy)
{
	AUTO(fs_free) struct fs *fs = arena_new();
	const struct rename_in here = { top(fs, 0) };

	assert_true(globs_add(&fs->globs, GLOB_GUEST_ONLY, "app/build", &(struct err){ 0 }));
	assert_int_equal(ASK(fs, OP_RENAME2, top(fs, 0), here, STRINGS("dir", "app")).error, EXDEV);
	assert_int_equal(ASK(fs, OP_RENAME2, top(fs, 0), here, STRINGS("dir", "lib")).error, 0);
}

TEST(a_new_directory_inherits_set_group_id_whatever_our_umask)
{
	AUTO(fs_free) struct fs *fs = arena_new();
	const struct mkdir_in in = { 0775 };
	mode_t before = umask(022);
	struct stat st;

	assert_int_equal(chmod("rw", 02775), 0);
	assert_int_equal(ASK(fs, OP_MKDIR, top(fs, 0), in, STRINGS("new")).error, 0);
	umask(before);
	assert_int_equal(stat("rw/new", &st), 0);
	assert_int_equal(st.st_mode & 07777, 02775);
}

TEST(a_device_of_the_hosts_keeps_its_mode)
{
	AUTO(fs_free) struct fs *fs = arena_new();
	const struct setattr_in in = { SET_MODE, .mode = 0666 };

	/* No driver has this number. */
	if (mknod("rw/device", S_IFCHR | 0600, 0) < 0 &&
	    mknod("rw/device", S_IFBLK | 0600, 0) < 0) {
		print_message("this user cannot make a device here\n");
		skip();
	}
	assert_int_equal(ASK(fs, OP_SETATTR, look_up(fs, top(fs, 0), "device"), in, NULL).error,
			 EPERM);
}

TEST(a_write_takes_set_id_bits_away)
{
	AUTO(fs_free) struct fs *fs = arena_new();
	const struct io_in in = { .size = 2 };
	struct stat st;

	assert_int_equal(chmod("rw/file", 06755), 0);

	uint64_t file = look_up(fs, top(fs, 0), "file");

	assert_int_equal(ASK(fs, OP_LINK, top(fs, 0), file, STRINGS("copy")).error, EPERM);
	assert_int_equal(ASK(fs, OP_WRITE, file, in, STRINGS("x")).error, 0);
	assert_int_equal(stat("rw/file", &st), 0);
	assert_int_equal(st.st_mode & 07777, 0755);
}

static int sync_error;

/* Stands in for libc's, as a host file system that fails. */
int fdatasync(int fildes)
{
	(void)fildes;
	errno = sync_error;
	return -1;
}

TEST(a_hosts_error_never_turns_an_operation_off_or_is_refused_by_the_kernel)
{
	static const struct {
		int host, guest;
	} errors[] = { { ENOSPC, ENOSPC },
		       { ENOSYS, EOPNOTSUPP },
		       { 524, EOPNOTSUPP },
		       { 512, EIO },
		       { 528, EIO } };
	AUTO(fs_free) struct fs *fs = arena_new();
	const struct fsync_in in = { .flags = FSYNC_DATA_ONLY };
	uint64_t file = look_up(fs, top(fs, 0), "file");

	for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
		sync_error = errors[i].host;
		assert_int_equal(ASK(fs, OP_FSYNC, file, in, NULL).error, errors[i].guest);
	}
	assert_int_equal(ask_named(fs, OP_COUNT, file, NULL, 0, NULL).error, ENOSYS);
}

TEST(raising_an_event_changes_nothing_and_leaves_nothing_cached)
{
	AUTO(fs_free) struct fs *fs = arena_new();
	AUTO(buf_release) struct buf reply = { 0 };
	const struct {
		struct in_header header;
		struct setattr_in in;
	} request = {
		{ sizeof(request), OP_SETATTR, 7, look_up(fs, top(fs, 0), "file"),
		  .pid = FILES_RELAY_PID },
		{ .valid = SET_MTIME, .mtime = 1 },
	};
	struct attr_out out;

	fs_serve_one(fs, (const char *)&request, &reply);
	assert_int_equal(reply.len, sizeof(struct out_header) + sizeof(out));
	memcpy(&out, reply.data + sizeof(struct out_header), sizeof(out));
	assert_int_equal(out.attr.size, strlen("public"));
	assert_int_not_equal(out.attr.mtime, 1);
	assert_int_equal(out.valid_s, 0);
}

TEST(a_directory_moved_out_of_the_share_is_out_of_reach)
{
	AUTO(fs_free) struct fs *fs = arena_new();
	uint64_t file = look_up(fs, look_up(fs, top(fs, 1), "dir"), "file");

	assert_int_equal(read_node(fs, file).len, strlen("public"));
	assert_int_equal(rename("ro/dir", "outside/moved"), 0);
	assert_int_equal(read_node(fs, file).error, ESTALE);
}

TEST(nodes_and_descriptors_are_bounded)
{
	AUTO(fs_free) struct fs *fs = arena_new();
	const struct create_in in = { .mode = 0644 };
	size_t descriptors = open_descriptors();
	int error = 0;

	fs->limits.nodes = 200;
	fs->limits.removed_files = 20;
	for (int i = 0; i < 300 && !error; i++) {
		error = ASK(fs, OP_CREATE, top(fs, 0), in, STRINGS("new")).error;
		ask_named(fs, OP_UNLINK, top(fs, 0), NULL, 0, STRINGS("new"));
	}
	assert_int_equal(error, ENFILE);
	assert_int_equal(fs->by_id.count, 200);
	assert_int_equal(open_descriptors(), descriptors + 20);
	assert_true(has_order(fs, FILES_TRIM, 0, NULL));
}

TEST(a_message_of_impossible_length_breaks_the_stream)
{
	static const uint32_t lengths[] = { 0, sizeof(struct in_header) - 1,
					    FILES_MESSAGE_MAX + 1 };
	AUTO(fs_free) struct fs *fs = fs_new();

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		AUTO(buf_release) struct buf in = { 0 };

		buf_add(&in, &(struct in_header){ lengths[i] }, sizeof(struct in_header));
		assert_false(fs_receive(fs, &in));
	}
}

TEST(the_guests_own_changes_drop_nothing_from_its_caches)
{
	AUTO(fs_free) struct fs *fs = arena_new();
	uint64_t root = top(fs, 0);
	const struct io_in write = { .size = 2 };
	const struct rename_in here = { root };

	for (uint32_t mode = 0644; mode <= 0755; mode += 0111) {
		const struct create_in create = { .mode = mode };
		uint64_t file = node_in(ASK(fs, OP_CREATE, root, create, STRINGS("new")));

		assert_int_equal(ASK(fs, OP_WRITE, file, write, STRINGS("x")).error, 0);
		assert_int_equal(ASK(fs, OP_RENAME2, root, here, STRINGS("new", "file")).error, 0);
		files_close_writers(fs);
		fs_catch_up(fs);
		assert_int_equal(fs->last_token, 0);
	}
}

struct known {
	uint64_t root, dir, changed, removed, kept;
};

static struct known learn_files(struct fs *fs)
{
	struct known known = { .root = top(fs, 0) };

	known.dir = look_up(fs, known.root, "dir");
	known.changed = look_up(fs, known.dir, "file");
	known.removed = look_up(fs, known.root, "file");
	known.kept = look_up(fs, top(fs, 1), "file");
	assert_int_equal(look_up(fs, known.dir, "new"), 0);
	arena_discard_output(fs);
	return known;
}

static void change_files(void)
{
	arena_put("rw/dir/file", "PUBLIC");
	arena_put("rw/dir/new", "");
	assert_int_equal(unlink("rw/file"), 0);
}

static void assert_changes_dropped(struct fs *fs, const struct known *known)
{
	assert_true(has_order(fs, FILES_DROP_CONTENT, known->changed, NULL));
	assert_true(has_order(fs, FILES_DROP_NAME, known->dir, "new"));
	assert_true(has_order(fs, FILES_DROP_LISTING, known->dir, NULL));
	assert_true(has_order(fs, FILES_DROP_NAME, known->root, "file"));
	assert_memory_equal(read_node(fs, known->changed).data, "PUBLIC", 6);
	assert_memory_equal(read_node(fs, known->kept).data, "public", 6);
	assert_int_equal(read_node(fs, known->removed).error, ESTALE);
}

TEST(changes_are_found_with_no_watch_left)
{
	AUTO(fs_free) struct fs *fs = arena_new();

	fs->limits.watches = 0;

	struct known known = learn_files(fs);

	assert_int_equal(node_by_id(fs, known.dir)->watch, -1);
	change_files();
	fs_catch_up(fs);
	assert_changes_dropped(fs, &known);
}

TEST(changes_are_found_after_the_event_queue_overflows)
{
	AUTO(fs_free) struct fs *fs = arena_new();
	AUTO(buf_release) struct buf limit = { 0 };
	struct known known = learn_files(fs);

	if (!read_file("/proc/sys/fs/inotify/max_queued_events", KIB, &limit, &(struct err){ 0 }) ||
	    strtol(limit.data, NULL, 10) > 100000) {
		print_message("this host has no inotify queue that is quick to fill\n");
		skip();
	}
	for (long left = strtol(limit.data, NULL, 10); left >= 0; left--)
		chmod(left % 2 ? "rw/.env" : "rw/keep", 0700);
	change_files();
	fs_catch_up(fs);
	assert_changes_dropped(fs, &known);
}

TEST(a_flood_of_changes_leaves_few_orders_and_none_is_lost)
{
	AUTO(fs_free) struct fs *fs = arena_new();
	struct known known = learn_files(fs);

	for (int i = 0; i < 20 * FS_ORDERS_AHEAD_MAX; i++) {
		AUTO(free) char *path = xasprintf("rw/dir/passing%d", i);

		arena_put(path, "");
		fs_read_changes(fs);
		assert_int_equal(unlink(path), 0);
	}
	assert_in_range(fs->last_token, FS_ORDERS_AHEAD_MAX, 2 * FS_ORDERS_AHEAD_MAX);
	arena_discard_output(fs);
	change_files();
	fs_catch_up(fs);
	assert_changes_dropped(fs, &known);

	/* Once the guest has caught up, events count again. */
	fs->acknowledged[FILES_LANE_CACHE] = fs->awaited[FILES_LANE_CACHE];
	arena_discard_output(fs);
	arena_put("rw/dir/file", "again");
	fs_read_changes(fs);
	assert_true(has_order(fs, FILES_DROP_CONTENT, known.changed, NULL));
}

TEST(a_sweep_gives_few_orders_for_names_that_the_guest_never_asked_for)
{
	const int names = 1000;

	assert_true(make_dirs("rw/dir", &(struct err){ 0 }));
	for (int i = 0; i < names; i++) {
		AUTO(free) char *path = xasprintf("rw/dir/unseen%d", i);

		arena_put(path, "");
	}

	AUTO(fs_free) struct fs *fs = arena_new();

	fs->limits.watches = 0;

	struct known known = learn_files(fs);

	change_files();
	fs_catch_up(fs);
	assert_changes_dropped(fs, &known);
	assert_in_range(fs->last_token, 1, names / 10);
}

TEST(a_saved_state_finds_what_changed_meanwhile)
{
	AUTO(buf_release) struct buf saved = { 0 };
	AUTO(fs_free) struct fs *first = arena_new();
	AUTO(fs_free) struct fs *second = fs_new();
	struct known known = learn_files(first);
	struct err err;

	fs_save(first, &saved);
	change_files();
	assert_true(arena_load(second, &saved, first, &err));
	assert_changes_dropped(second, &known);
	assert_int_equal(look_up(second, known.root, ".env"), 0);
	assert_true(second->shares[1]->spec.read_only);
}

TEST(any_state_that_was_saved_loads_and_a_damaged_one_is_refused_or_sound)
{
	AUTO(fs_free) struct fs *fs = arena_new();
	size_t refused = 0;

	for (int round = 0; round < 200; round++) {
		AUTO(buf_release) struct buf saved = { 0 };
		AUTO(fs_free) struct fs *whole = fs_new();
		AUTO(fs_free) struct fs *damaged = fs_new();
		struct err err;

		for (int i = 0; i < 10; i++)
			send_random_request(fs);
		fs_save(fs, &saved);
		assert_true(arena_load(whole, &saved, fs, &err));
		random_mutate(&saved);
		if (arena_load(damaged, &saved, fs, &err))
			fs_catch_up(damaged);
		else
			refused++;
	}
	assert_true(refused > 0);
	free(arena_protected());
}

static void visit(struct fs *fs, uint64_t dir)
{
	arena_discard_output(fs);
	look_up(fs, dir, "one");
	look_up(fs, dir, "two");
}

static void only_a_walk_in_order_has_the_next_directories_listed(void **state)
{
	AUTO(fs_free) struct fs *fs = arena_new();
	uint64_t dirs[10];

	(void)state;
	assert_int_equal(mkdir("rw/tree", 0755), 0);

	uint64_t tree = look_up(fs, top(fs, 0), "tree");

	/* Or the replies would wait for its listing. */
	node_by_id(fs, tree)->lone_lookups = LISTED;
	for (size_t i = 0; i < ARRAY_SIZE(dirs); i++) {
		AUTO(free) char *path = xasprintf("rw/tree/%zu", i);

		assert_int_equal(mkdir(path, 0755), 0);
		dirs[i] = look_up(fs, tree, path_name(path));
	}
	for (size_t i = 0; i < ARRAY_SIZE(dirs); i++)
		for (const char *const *name = STRINGS("one", "two"); *name; name++) {
			AUTO(free) char *path = xasprintf("rw/tree/%zu/%s", i, *name);

			arena_put(path, "");
		}
	visit(fs, dirs[0]);
	visit(fs, dirs[2]);
	for (size_t i = 0; i < ARRAY_SIZE(dirs); i++)
		assert_int_equal(has_order(fs, FILES_LIST_AHEAD, dirs[i], NULL), i == 2);
	visit(fs, dirs[3]);
	for (size_t i = 0; i < ARRAY_SIZE(dirs); i++)
		assert_int_equal(has_order(fs, FILES_LIST_AHEAD, dirs[i], NULL), i >= 3 && i <= 7);

	/* The relay may drop such an order, so no reply waits for it. */
	arena_discard_output(fs);
	assert_true(look_up(fs, dirs[4], "one") && look_up(fs, dirs[4], "two"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		test_in_temp_dir(no_sequence_of_requests_escapes),
		test_in_temp_dir(hidden_names_cannot_be_used_or_uncovered),
		test_in_temp_dir(a_move_under_a_guest_only_pattern_tells_mv_to_copy),
		test_in_temp_dir(a_new_directory_inherits_set_group_id_whatever_our_umask),
		test_in_temp_dir(a_device_of_the_hosts_keeps_its_mode),
		test_in_temp_dir(a_write_takes_set_id_bits_away),
		test_in_temp_dir(
			a_hosts_error_never_turns_an_operation_off_or_is_refused_by_the_kernel),
		test_in_temp_dir(raising_an_event_changes_nothing_and_leaves_nothing_cached),
		test_in_temp_dir(a_directory_moved_out_of_the_share_is_out_of_reach),
		test_in_temp_dir(nodes_and_descriptors_are_bounded),
		cmocka_unit_test(a_message_of_impossible_length_breaks_the_stream),
		test_in_temp_dir(the_guests_own_changes_drop_nothing_from_its_caches),
		test_in_temp_dir(changes_are_found_with_no_watch_left),
		test_in_temp_dir(changes_are_found_after_the_event_queue_overflows),
		test_in_temp_dir(a_flood_of_changes_leaves_few_orders_and_none_is_lost),
		test_in_temp_dir(a_sweep_gives_few_orders_for_names_that_the_guest_never_asked_for),
		test_in_temp_dir(only_a_walk_in_order_has_the_next_directories_listed),
		test_in_temp_dir(a_saved_state_finds_what_changed_meanwhile),
		test_in_temp_dir(
			any_state_that_was_saved_loads_and_a_damaged_one_is_refused_or_sound),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
