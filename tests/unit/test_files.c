#include "tests/unit/unit.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/resource.h>

#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "util/text.h"

#define LITERAL(text) text, sizeof(text) - 1

static struct err err;

static void assert_path(char *path, const char *expected)
{
	assert_string_equal(path, expected);
	free(path);
}

static void put(const char *path, const char *data, size_t len)
{
	assert_true(write_file_atomic(path, data, len, 0600, &err));
}

static void assert_names(const char *dir, const char *expected)
{
	AUTO(strlist_release) struct strlist names = { 0 };

	assert_true(list_dir(dir, &names, &err));
	assert_path(strlist_join(&names, " "), expected);
}

TEST(paths)
{
	assert_path(path_join("/", "a"), "/a");
	assert_path(path_join("a", "b"), "a/b");
	assert_path(path_parent("/a//b/"), "/a");
	assert_path(path_parent("/a"), "/");
	assert_path(path_parent("/"), "/");
	assert_path(path_parent("a"), ".");

	assert_int_equal(setenv("HOME", "/home/z o\xc3\xab/", 1) | chdir("/"), 0);
	assert_path(path_absolute("~", &err), "/home/z o\xc3\xab");
	assert_path(path_absolute("~/./a//../b/", &err), "/home/z o\xc3\xab/a/../b");
	assert_path(path_absolute("~a", &err), "/~a");
	assert_path(path_absolute(".", &err), "/");
}

TEST(only_an_executable_file_on_path_is_a_program)
{
	AUTO(free) char *old_path = xasprintf("%s", getenv("PATH"));

	assert_true(make_dirs("a/tool", &err) && make_dirs("b", &err) && make_dirs("c", &err));
	put("b/tool", LITERAL(""));
	assert_true(write_file_atomic("c/tool", LITERAL(""), 0700, &err));
	assert_true(write_file_atomic("tool", LITERAL(""), 0700, &err));
	setenv("PATH", ":a:b::c", 1);
	assert_path(path_find_program("tool"), "c/tool");
	assert_null(path_find_program("other"));
	setenv("PATH", old_path, 1);
}

TEST(reading_has_an_exact_limit)
{
	AUTO(buf_release) struct buf out = { 0 };

	put("f", LITERAL("12345"));
	assert_true(read_file("f", 5, &out, &err));
	assert_false(read_file("f", 4, &out, &err));
	assert_int_equal(err.kind, ERR_INVALID);
	assert_false(read_file("/dev/zero", MIB, &out, &err));
	assert_false(read_file(".", 5, &out, &err));
	assert_int_equal(err.sys_errno, EISDIR);
	assert_false(read_file("missing", 5, &out, &err));
	assert_int_equal(err.kind, ERR_NOT_FOUND);
	assert_string_equal(out.data, "12345");
}

static void assert_text(const char *saved, size_t len, const char *expected)
{
	AUTO(buf_release) struct buf out = { 0 };

	put("f", saved, len);
	assert_int_equal(read_text_file("f", KIB, &out, &err), expected != NULL);
	assert_string_equal(buf_str(&out), expected ? expected : "");
}

TEST(text_reads_the_same_however_it_was_saved)
{
	static const char clean[] = "\xc3\xa9\n\xf0\x9f\x98\x80";

	assert_text(LITERAL(""), "");
	assert_text(LITERAL(clean), clean);
	assert_text(LITERAL("\xef\xbb\xbf\xc3\xa9\r\n\xf0\x9f\x98\x80"), clean);
	assert_text(LITERAL("\xff\xfe\xe9\0\r\0\n\0\x3d\xd8\0\xde"), clean);
	assert_text(LITERAL("\xfe\xff\0\xe9\0\n\xd8\x3d\xde\0"), clean);
	assert_text(LITERAL("\xff\xfe\xe9\0\n"), NULL);
	assert_text(LITERAL("\xff\xfe\x3d\xd8"), NULL);
}

TEST(a_failed_write_leaves_the_old_file_and_nothing_else)
{
	AUTO(buf_release) struct buf out = { 0 };
	struct rlimit limit;

	put("f", LITERAL("old"));
	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &limit);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 4, limit.rlim_max });

	bool written = write_file_atomic("f", LITERAL("much longer"), 0600, &err);

	setrlimit(RLIMIT_FSIZE, &limit);
	assert_false(written);
	assert_string_equal(err.message, "cannot write f: File too large");
	assert_true(read_file("f", KIB, &out, &err));
	assert_string_equal(out.data, "old");
	assert_names(".", "f");
}

TEST(a_sparse_copy_has_the_same_bytes)
{
	AUTO(free) char *model = xmalloc(MIB);
	AUTO(free) char *copied = xmalloc(MIB + 1);

	for (int round = 0; round < 60; round++) {
		AUTO(close) int from = os_unnamed_file(".");
		AUTO(close) int to = os_memory_file();
		size_t size = random_below(MIB + 1);

		memset(model, 0, MIB);
		assert_int_equal(ftruncate(from, MIB), 0);
		for (size_t writes = random_below(8); writes > 0; writes--) {
			size_t at = random_below(MIB);
			size_t len = random_below(MIB - at) >> random_below(16);

			random_fill(model + at, len >> random_below(16));
			assert_true(pwrite_all(from, model + at, len, (off_t)at));
		}
		assert_true(copy_sparse(from, to, size, &err));
		assert_int_equal(read_full(to, copied, MIB + 1), size);
		assert_int_equal(memcmp(copied, model, size), 0);
	}
}

TEST(a_sparse_copy_stores_neither_holes_nor_zeros)
{
	AUTO(free) char *zeros = xcalloc(4, MIB);
	AUTO(close) int from = os_unnamed_file(".");
	AUTO(close) int to = open("copy", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	assert_true(pwrite_all(from, zeros, 4 * MIB, 0) && pwrite_all(from, "x", 1, 64 * GIB));
	assert_false(copy_sparse(from, to, 64 * GIB + 2, &err));
	assert_true(copy_sparse(from, to, 64 * GIB + 1, &err));
	assert_in_range(tree_size("copy"), 1, 128 * KIB);
}

TEST(removing_a_tree_follows_no_link)
{
	assert_true(make_dirs("kept", &err) && make_dirs("tree/a/b", &err));
	put("kept/f", LITERAL("data"));
	put("tree/a/b/f", LITERAL("data"));
	assert_int_equal(symlink("../kept", "tree/link") | symlink("kept", "link"), 0);
	assert_true(sync_tree("tree", &err));
	assert_int_equal(chmod("tree/a/b", 0500) | chmod("tree/a", 0), 0);
	assert_true(remove_tree("tree", &err) && remove_tree("link/", &err));
	assert_true(remove_tree("missing", &err));
	assert_names(".", "kept");
	assert_names("kept", "f");
	assert_names("missing", "");
	assert_false(make_dirs("kept/f", &err) || make_dirs("kept/f/g", &err));
	assert_false(sync_tree("missing", &err));
}

static void *count_under_lock(void *counter)
{
	for (int i = 0; i < 300; i++) {
		struct err failure;
		AUTO(close) int lock = lock_file("lock", LOCK_EX, &failure);
		int seen = __atomic_load_n((int *)counter, __ATOMIC_SEQ_CST);

		usleep(1);
		__atomic_store_n((int *)counter, seen + (lock >= 0), __ATOMIC_SEQ_CST);
		unlink("lock");
	}
	return NULL;
}

TEST(a_lock_excludes_though_holders_unlink_it)
{
	pthread_t threads[4];
	int counter = 0;

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_create(&threads[i], NULL, count_under_lock, &counter);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(counter, 1200);

	AUTO(close) int held = lock_file("lock", LOCK_SH, &err);

	assert_true(held >= 0);
	assert_int_equal(lock_file("lock", LOCK_EX | LOCK_NB, &err), -1);
	assert_int_equal(err.kind, ERR_CONFLICT);
}

static void *write_a_mebibyte(void *fd)
{
	AUTO(free) char *data = xcalloc(1, MIB);

	write_all(*(int *)fd, data, MIB);
	close_fd(fd);
	return NULL;
}

TEST(whole_transfers_wait_on_non_blocking_descriptors)
{
	AUTO(free) char *data = xmalloc(2 * MIB);
	pthread_t writer;
	int fds[2];

	assert_true(os_pipe(fds));
	set_nonblocking(fds[0]);
	set_nonblocking(fds[1]);
	assert_false(wait_fd(fds[0], POLLIN, now_ms() + 5));
	assert_int_equal(errno, ETIMEDOUT);
	pthread_create(&writer, NULL, write_a_mebibyte, &fds[1]);
	assert_int_equal(read_full(fds[0], data, 2 * MIB), MIB);
	pthread_join(writer, NULL);
	close(fds[0]);
}

TEST(a_socket_may_have_a_long_path)
{
	AUTO(free) char *dir = xasprintf("%0200d/%0200d/%0200d", 1, 2, 3);
	AUTO(free) char *path = path_join(dir, "control.sock");
	struct stat st;

	assert_true(make_dirs(dir, &err));
	assert_true(os_unix_connect(path) < 0 && errno == ENOENT);

	AUTO(close) int listener = os_unix_listen(path);
	AUTO(close) int client = os_unix_connect(path);

	assert_true(client >= 0 && wait_fd(listener, POLLIN, 0));
	assert_int_equal(stat(path, &st), 0);
	assert_int_equal(st.st_mode, S_IFSOCK | 0600);
	assert_true(os_unix_listen(path) < 0 && errno == EADDRINUSE);
	close_fd(&listener);
	assert_true(os_unix_connect(path) < 0 && errno == ECONNREFUSED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		test_in_temp_dir(paths),
		test_in_temp_dir(only_an_executable_file_on_path_is_a_program),
		test_in_temp_dir(reading_has_an_exact_limit),
		test_in_temp_dir(text_reads_the_same_however_it_was_saved),
		test_in_temp_dir(a_failed_write_leaves_the_old_file_and_nothing_else),
		test_in_temp_dir(a_sparse_copy_has_the_same_bytes),
		test_in_temp_dir(a_sparse_copy_stores_neither_holes_nor_zeros),
		test_in_temp_dir(removing_a_tree_follows_no_link),
		test_in_temp_dir(a_lock_excludes_though_holders_unlink_it),
		cmocka_unit_test(whole_transfers_wait_on_non_blocking_descriptors),
		test_in_temp_dir(a_socket_may_have_a_long_path),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
