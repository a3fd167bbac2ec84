/* The store, pins, and the readers of disk layers, kernels and archive members. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <utime.h>

#include "image/base.h"
#include "image/fs_uuid.h"
#include "image/kernel.h"
#include "image/pin.h"
#include "image/qcow2.h"
#include "image/reclaim.h"
#include "image/tar_member.h"
#include "util/bytes.h"
#include "util/files.h"
#include "util/lazy.h"
#include "util/text.h"

static void put(const char *dir, const char *name, const char *text)
{
	AUTO(free) char *path = path_join(dir, name);
	struct err err;

	assert_true(write_file_atomic(path, text, strlen(text), 0644, &err));
}

static void assert_holds(const char *path, const char *text)
{
	AUTO(buf_release) struct buf content = { 0 };
	struct err err;

	assert_true(read_file(path, KIB, &content, &err));
	assert_string_equal(buf_str(&content), text);
}

static bool write_note(const char *staging, void *text, struct err *err)
{
	put(staging, "note", text);
	return !streq(text, "half") || err_set(err, ERR_FAILED, "stopped");
}

TEST(an_entry_is_replaced_whole_or_not_at_all)
{
	AUTO(strlist_release) struct strlist names = { 0 };
	struct err err = { 0 };
	int hold = store_ensure("s/entry", write_note, "first", &err);

	assert_false(store_replace("s/entry", write_note, "second", &err));
	assert_int_equal(err.kind, ERR_CONFLICT);
	close(hold);
	assert_false(store_replace("s/entry", write_note, "half", &err));
	assert_holds("s/entry/note", "first");
	assert_true(store_replace("s/entry", write_note, "second", &err));
	assert_holds("s/entry/note", "second");
	assert_true(list_dir("s", &names, &err));
	assert_int_equal(names.count, 1);
}

/* 00 is the newest, and each is a step older than the last. 11 is not esq's. */
static void make_snapshots(time_t step)
{
	struct err err = { 0 };

	for (int i = 0; i < 12; i++) {
		AUTO(free) char *dir = xasprintf("snapshots/%02d", i);
		time_t used = time(NULL) - i * step;

		assert_true(make_dirs(dir, &err));
		put(dir, "snapshot.json", i < 11 ? "{\"version\":1,\"image\":\"x\"}" : "{}");
		assert_int_equal(utime(dir, &(struct utimbuf){ used, used }), 0);
	}
}

static void assert_reclaim_leaves(uint64_t max_bytes, const char *expected)
{
	const struct store store = { .cache = (char[]){ "." } };
	AUTO(strlist_release) struct strlist left = { 0 };

	reclaim_old_snapshots(&store, max_bytes);
	assert_true(list_dir("snapshots", &left, &(struct err){ 0 }));

	AUTO(free) char *names = strlist_join(&left, " ");

	assert_string_equal(names, expected);
}

TEST(only_the_newest_idle_snapshots_stay)
{
	make_snapshots(90000);
	assert_reclaim_leaves(SNAPSHOTS_MAX_BYTES, "00 01 02 03 04 05 06 07 08 11");
}

TEST(snapshots_past_the_total_size_go_unless_in_use)
{
	make_snapshots(60);

	uint64_t each = tree_size("snapshots/00");
	AUTO(close) int hold = store_lock_shared("snapshots/07", &(struct err){ 0 });

	assert_reclaim_leaves(11 * each, "00 01 02 03 04 05 06 07 08 09 10 11");
	assert_reclaim_leaves(3 * each, "00 01 02 07 11");
	assert_reclaim_leaves(3 * each - 1, "00 01 07 11");
}

static void make_layer(const char *path)
{
	AUTO(close) int fd = open(path, O_RDWR | O_CREAT, 0644);
	struct err err;

	assert_true(qcow2_create(fd, GIB, &err));
}

TEST(a_pin_outlives_its_image_and_edits_to_a_save)
{
	const struct base_description description = {
		"name",          "label",           "1.0", arch_host(), .env = STRINGS("A=b"),
		.user = "ann:2", .workdir = "/app",
	};
	struct err err = { 0 };
	uint64_t size;

	assert_int_equal(mkdir("base", 0755), 0);
	put("base", BASE_KERNEL, "kernel");
	put("base", BASE_INITRD, "initrd");
	make_layer("base/" BASE_DISK);
	make_layer("save.qcow2");
	assert_true(base_finish("base", &description, &err));

	AUTO(image_close) struct image *image = base_read("base", &err);

	image->in_user_folder = true;
	assert_true(image_add_layer(image, "save.qcow2", &err) && pin_create(image, "pin", &err));
	assert_true(remove_tree("base", &err) && truncate("save.qcow2", 0) == 0);

	AUTO(image_close) struct image *pinned = pin_open("pin", &err);
	AUTO(close) int top = open(pinned->layers.items[1], O_RDONLY);

	assert_string_equal(pinned->id, image->id);
	assert_string_equal(pinned->base.disk_sha256, image->base.disk_sha256);
	assert_string_equal(pinned->env.items[0], "A=b");
	assert_string_equal(pinned->user, "ann:2");
	assert_string_equal(pinned->workdir, "/app");
	assert_holds(pinned->kernel, "kernel");
	assert_true(qcow2_inspect(top, &size, &err));
}

/* A header, two tables and a first cluster of 2 KiB each. */
TEST(a_layer_gives_its_own_uuid_or_none_however_it_is_damaged)
{
	uint8_t file[4 * 2048] = { 0 };
	struct fs_uuid uuid;
	AUTO(close) int fd = open("layer", O_WRONLY | O_CREAT, 0644);

	store_be32(file + 20, 11);
	store_be64(file + 40, 2048);
	store_be64(file + 2048, 4096);
	store_be64(file + 4096, 6144);
	store_be32(file + 6144 + 0x438, 0x53ef0000);
	random_fill(file + 6144 + 0x468, sizeof(uuid));
	assert_true(pwrite_all(fd, file, sizeof(file), 0) && fs_uuid_read("layer", &uuid));
	for (int round = 0; round < 2000; round++) {
		static const off_t fields[] = { 16, 40, 2048, 4096 };
		off_t at = RANDOM_ITEM(fields) + (off_t)random_below(8);
		uint8_t byte = (uint8_t)random_u64();

		assert_true(pwrite_all(fd, &byte, 1, at));
		if (fs_uuid_read("layer", &uuid))
			assert_memory_equal(&uuid, file + 6144 + 0x468, sizeof(uuid));
		assert_true(pwrite_all(fd, file + at, 1, at));
	}
}

TEST(a_zboot_kernel_is_unwrapped_within_its_bounds)
{
	char file[70] = "MZ\0\0zimg\x40\0\0\0\x05";
	struct err err = { 0 };

	memcpy(file + 64, "linux", sizeof("linux"));
	assert_true(write_file_atomic("k", file, sizeof(file), 0644, &err));
	assert_true(kernel_unwrap("k", &err));
	assert_holds("k", "linux");
	file[12] = 7;
	assert_true(write_file_atomic("k", file, sizeof(file), 0644, &err));
	assert_false(kernel_unwrap("k", &err));
	assert_contains(err.message, "cut short");
}

static void make_tar(struct buf *tar, const char *name)
{
	AUTO(archive_write_free) struct archive *writer = archive_write_new();
	AUTO(archive_entry_free) struct archive_entry *entry = archive_entry_new();
	size_t used = 0;

	archive_write_set_format_gnutar(writer);
	archive_write_open_memory(writer, buf_reserve(tar, 16 * KIB), 16 * KIB, &used);
	archive_entry_set_pathname(entry, name);
	archive_entry_set_mode(entry, AE_IFDIR | 0755);
	assert_int_equal(archive_write_header(writer, entry), ARCHIVE_OK);
	archive_write_close(writer);
	buf_commit(tar, used);
}

TEST(a_members_path_is_clean_or_refused)
{
	static const char *const parts[] = { "a", "..", ".", "", "...", "b c" };

	for (int round = 0; round < 500; round++) {
		AUTO(buf_release) struct buf name = { 0 };
		AUTO(buf_release) struct buf clean = { 0 };
		AUTO(buf_release) struct buf tar = { 0 };
		AUTO(tar_member_release) struct tar_member member = { 0 };
		struct err err = { 0 };
		bool climbs = false;

		for (size_t left = 1 + random_below(5); left--;) {
			const char *part = RANDOM_ITEM(parts);

			buf_printf(&name, "%s/", part);
			climbs |= streq(part, "..");
			if (*part && !streq(part, "."))
				buf_printf(&clean, "/%s", part);
		}
		make_tar(&tar, name.data);

		AUTO(archive_read_free) struct archive *reader = tar_open_memory(&tar, "t", &err);

		assert_int_equal(tar_next(reader, "t", NULL, &member, &err), !climbs);
		if (!climbs)
			assert_string_equal(member.path.data, clean.len ? clean.data : "/");
	}
}

#define ZSTD_START "\x28\xb5\x2f\xfd"

/* Where util/lazy_linux.c keeps the function's address. */
extern void (*lazy_archive_read_support_filter_zstd)(void);

/* What a libarchive without zstd does, with a program that leaves a mark. */
static int support_zstd_by_program(struct archive *reader)
{
	archive_read_support_filter_program_signature(reader, "touch ran", ZSTD_START, 4);
	return ARCHIVE_WARN;
}

TEST(a_libarchive_that_lacks_a_filter_runs_no_program_and_is_named)
{
	static const char packed[KIB] = ZSTD_START;
	AUTO(buf_release) struct buf plain = { 0 };
	struct err of_bytes = { 0 }, of_tar = { 0 };

	assert_true(lazy_load(LAZY_ARCHIVE, &of_bytes));
	assert_true(write_file_atomic("tar", packed, sizeof(packed), 0644, &of_tar));

	AUTO(close) int fd = open("tar", O_RDONLY | O_CLOEXEC);
	void (*real)(void) = lazy_archive_read_support_filter_zstd;

	lazy_archive_read_support_filter_zstd = (void (*)(void))support_zstd_by_program;
	unpack_bytes(packed, sizeof(packed), MIB, &plain, "module", &of_bytes);
	archive_read_free(tar_open_file(fd, "tar", &of_tar));
	lazy_archive_read_support_filter_zstd = real;
	assert_int_equal(access("ran", F_OK), -1);
	assert_string_equal(of_bytes.message,
			    "cannot read module: this host's libarchive lacks zstd");
	assert_string_equal(of_tar.message, "cannot read tar: this host's libarchive lacks zstd");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		test_in_temp_dir(an_entry_is_replaced_whole_or_not_at_all),
		test_in_temp_dir(only_the_newest_idle_snapshots_stay),
		test_in_temp_dir(snapshots_past_the_total_size_go_unless_in_use),
		test_in_temp_dir(a_pin_outlives_its_image_and_edits_to_a_save),
		test_in_temp_dir(a_layer_gives_its_own_uuid_or_none_however_it_is_damaged),
		test_in_temp_dir(a_zboot_kernel_is_unwrapped_within_its_bounds),
		cmocka_unit_test(a_members_path_is_clean_or_refused),
		test_in_temp_dir(a_libarchive_that_lacks_a_filter_runs_no_program_and_is_named),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
