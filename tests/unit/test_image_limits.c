/* Limits of docs/limits.md on images, each at its number and one past it. Large files are holes. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "image/base.h"
#include "image/containerfile/context.h"
#include "image/containerfile/plan.h"
#include "image/fetch/download.h"
#include "image/initramfs.h"
#include "image/kernel.h"
#include "image/reclaim.h"
#include "image/rootfs.h"
#include "image/steps.h"
#include "util/bytes.h"
#include "util/files.h"
#include "util/os.h"
#include "util/text.h"
#include "util/thread.h"

#define TAR_BLOCK 512

static void make_file(const char *path, const void *start, size_t len, uint64_t size)
{
	AUTO(close) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	assert_true(fd >= 0 && write_all(fd, start, len) && ftruncate(fd, (off_t)size) == 0);
}

/* By hand, since libarchive would write out every zero. */
static void make_tar_of_zeros(const char *path, uint64_t size)
{
	enum {
		SIZE_AT = 124,
		SUM_AT = 148,
		SUM_LEN = 8,
		IN_BINARY = 0x80
	};
	uint8_t header[TAR_BLOCK] = "bin/zeros";
	unsigned sum = SUM_LEN * ' ';

	header[SIZE_AT] = IN_BINARY;
	store_be64(header + SIZE_AT + 4, size);
	for (size_t i = 0; i < sizeof(header); i++)
		sum += header[i];
	snprintf((char *)header + SUM_AT, SUM_LEN, "%06o ", sum);
	make_file(path, header, sizeof(header), (size / TAR_BLOCK + 4) * TAR_BLOCK);
}

static bool takes_member(uint64_t members_before, uint64_t size)
{
	AUTO(rootfs_release) struct rootfs rootfs = { .name = "it", .members = members_before };
	struct err err = { 0 };

	make_tar_of_zeros("root.tar", size);
	assert_true(fdlist_open(&rootfs.archives, STRINGS("root.tar"), &err));
	if (rootfs_survey(&rootfs, &err))
		return true;
	assert_contains(err.message, "more than 10000000 files or");
	return false;
}

TEST(files_in_a_root_file_system)
{
	assert_true(takes_member(9999999, 0));
	assert_false(takes_member(10000000, 0));
}

TEST(the_size_of_a_root_file_system)
{
	const uint64_t most = 1024 * (uint64_t)GIB - 4 * KIB;

	assert_true(takes_member(0, most));
	assert_false(takes_member(0, most + 1));
}

static bool takes_layers(int count)
{
	AUTO(free) char *text =
		xasprintf("{\"version\":2,\"id\":\"i\",\"name\":\"n\",\"label\":\"l\","
			  "\"distribution\":\"\",\"arch\":\"%s\",\"diskSha256\":\"\","
			  "\"diskBytes\":1,\"baseLayers\":%d}",
			  arch_host()->name, count);
	struct err err = { 0 };
	AUTO(cJSON_Delete) cJSON *manifest = json_parse(text, strlen(text), &err);
	AUTO(image_close) struct image *image = base_from_description(manifest, "it", &err);

	return image;
}

TEST(layers_of_a_base_image)
{
	assert_true(takes_layers(256));
	assert_false(takes_layers(257));
}

static bool takes_kernel(uint64_t size)
{
	make_file("kernel", "", 0, size);
	return kernel_unwrap("kernel", &(struct err){ 0 });
}

TEST(the_size_of_a_kernel)
{
	assert_true(takes_kernel(256 * MIB));
	assert_false(takes_kernel(256 * MIB + 1));
}

/* One that is read goes on to fail as no archive. */
static bool reads_initrd(uint64_t size)
{
	const struct image image = { .initrd = (char[]){ "initrd" } };
	struct err err = { 0 };

	make_file(image.initrd, "", 0, size);
	assert_false(initramfs_write(-1, &image, STRINGS("virtio"), "", 0, &err));
	return !strstr(err.message, "larger than");
}

TEST(the_size_of_an_initrd)
{
	assert_true(reads_initrd(512 * MIB));
	assert_false(reads_initrd(512 * MIB + 1));
}

static bool describe_nothing(struct build_stage *stage, void *context, struct err *err)
{
	(void)stage;
	(void)context;
	(void)err;
	return true;
}

static bool takes_variables(int count)
{
	AUTO(containerfile_release) struct containerfile file = { 0 };
	AUTO(build_plan_release) struct build_plan plan = { 0 };
	AUTO(buf_release) struct buf text = { 0 };
	const struct strlist none = { 0 };
	const struct plan_request request = { &file, &none, NULL, arch_host(), describe_nothing };
	struct err err = { 0 };

	buf_add_str(&text, "FROM a\nENV PATH=/bin\nENV");
	while (--count)
		buf_printf(&text, " V%d=1", count);
	assert_true(containerfile_parse(&file, text.data, text.len, "f", &err));
	if (build_plan_make(&plan, &request, &err))
		return true;
	assert_contains(err.message, "more than 1000 variables");
	return false;
}

TEST(variables_of_a_containerfile)
{
	assert_true(takes_variables(1000));
	assert_false(takes_variables(1001));
}

static bool takes_ignore_file(size_t size)
{
	AUTO(source_root_release) struct source_root root = { -1 };
	AUTO(free) char *text = xasprintf("%*s", (int)size, "last");

	make_file("Containerfile", "", 0, 0);
	make_file(".dockerignore", text, size, size);
	return build_context_open(&root, ".", "Containerfile", &(struct err){ 0 });
}

TEST(an_ignore_file)
{
	assert_true(takes_ignore_file(64 * KIB));
	assert_false(takes_ignore_file(64 * KIB + 1));
}

/* Noise, which takes its full room on any file system. */
static void add_noise(const char *path, size_t len)
{
	AUTO(close) int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	AUTO(free) char *noise = xmalloc(len);

	randombytes_buf(noise, len);
	assert_true(fd >= 0 && write_all(fd, noise, len));
}

static bool keeps_snapshot(void)
{
	reclaim_old_snapshots(&(struct store){ .cache = (char[]){ "." } }, SNAPSHOTS_MAX_BYTES);
	return path_exists("snapshots/a");
}

static void add_step(const char *key, const char *const *layers, time_t last_use)
{
	AUTO(step_result_release) struct step_result result = { { "id" } };
	AUTO(free) char *entry = path_join(STEPS_FOLDER, key);
	const struct timespec times[] = { { last_use }, { last_use } };

	strlist_add_all(&result.layers, layers);
	assert_true(steps_keep(&(struct store){ .cache = (char[]){ "." } }, key, "image", &result,
			       &(struct err){ 0 }));
	assert_int_equal(utimensat(AT_FDCWD, entry, times, 0), 0);
}

TEST(cached_steps)
{
	const struct store store = { .cache = (char[]){ "." } };
	AUTO(step_result_release) struct step_result found = { 0 };

	for (const char *const *name = STRINGS("old", "first", "second"); *name; name++)
		add_noise(*name, MIB);
	add_step("0000000000000000", STRINGS("old"), 100);
	add_step("1111111111111111", STRINGS("first"), 200);
	add_step("2222222222222222", STRINGS("first", "second"), 300);
	assert_true(make_dirs("steps/not ours", &(struct err){ 0 }));

	uint64_t one = tree_size("old"), two = tree_size("first") + tree_size("second");

	assert_int_equal(steps_clean(&store, &(struct steps_cleanup){ two + one, INT64_MAX }), 0);
	assert_int_equal(steps_clean(&store, &(struct steps_cleanup){ 0, 100 }), 0);
	assert_int_equal(steps_clean(&store, &(struct steps_cleanup){ two + one - 1, INT64_MAX }),
			 one);
	assert_int_equal(steps_find(&store, "0000000000000000", &found), -1);

	AUTO(close) int hold = steps_find(&store, "2222222222222222", &found);

	assert_int_equal(found.layers.count, 2);
	steps_clean(&store, &(struct steps_cleanup){ 0, INT64_MAX });
	assert_true(path_exists(found.layers.items[1]) && path_exists("steps/not ours"));
	assert_false(path_exists("steps/1111111111111111"));
}

TEST(warm_snapshots)
{
	static const char description[] = "{\"version\":1,\"image\":\"x\"}";
	const uint64_t most = 8 * (uint64_t)GIB;

	assert_true(make_dirs("snapshots/a", &(struct err){ 0 }));
	make_file("snapshots/a/snapshot.json", description, strlen(description),
		  strlen(description));
	add_noise("part", 8 * MIB);

	/* Each link counts in full. */
	for (uint64_t count = most / tree_size("part") - 1; count--;) {
		AUTO(free) char *name = xasprintf("snapshots/a/%ju", (uintmax_t)count);

		assert_int_equal(link("part", name), 0);
	}
	add_noise("snapshots/a/rest", most - tree_size("snapshots/a") - 32 * KIB);
	do {
		assert_true(keeps_snapshot());
		add_noise("snapshots/a/rest", 4 * KIB);
	} while (tree_size("snapshots/a") <= most);
	assert_false(keeps_snapshot());
}

struct one_answer {
	int listener;
	const char *text;
};

static void *answer_once(void *context)
{
	const struct one_answer *answer = context;
	AUTO(close) int client = os_accept(answer->listener);
	AUTO(buf_release) struct buf request = { 0 };

	for (char byte; !has_suffix(buf_str(&request), "\r\n\r\n") && read(client, &byte, 1) == 1;)
		buf_add_byte(&request, (unsigned char)byte);
	write_all(client, answer->text, strlen(answer->text));
	return NULL;
}

/* An earlier run has left all but the last byte. */
static bool takes_download(uint64_t size)
{
	AUTO(close) int listener = socket(AF_INET, SOCK_STREAM, 0);
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t len = sizeof(address);
	struct err err = { 0 };

	assert_true(bind(listener, (struct sockaddr *)&address, len) == 0 &&
		    listen(listener, 1) == 0 &&
		    getsockname(listener, (struct sockaddr *)&address, &len) == 0);
	make_file("part", "", 0, size - 1);

	AUTO(free) char *url = xasprintf("http://127.0.0.1:%u/", ntohs(address.sin_port));
	AUTO(free) char *text =
		xasprintf("HTTP/1.1 206 Partial Content\r\nContent-Length: 1\r\n"
			  "Content-Range: bytes %ju-%ju/%ju\r\n\r\nx",
			  (uintmax_t)size - 1, (uintmax_t)size - 1, (uintmax_t)size);
	struct one_answer answer = { listener, text };
	pthread_t server = thread_start(answer_once, &answer);
	bool done = download_file(&(struct download){ url }, "part", &err);

	shutdown(listener, SHUT_RDWR);
	pthread_join(server, NULL);
	if (!done)
		assert_contains(err.message, "larger than");
	return done;
}

TEST(a_download_of_unknown_size)
{
	setenv("no_proxy", "*", true);
	assert_true(takes_download(4 * (uint64_t)GIB));
	assert_false(takes_download(4 * (uint64_t)GIB + 1));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		test_in_temp_dir(files_in_a_root_file_system),
		test_in_temp_dir(the_size_of_a_root_file_system),
		cmocka_unit_test(layers_of_a_base_image),
		test_in_temp_dir(the_size_of_a_kernel),
		test_in_temp_dir(the_size_of_an_initrd),
		cmocka_unit_test(variables_of_a_containerfile),
		test_in_temp_dir(an_ignore_file),
		test_in_temp_dir(cached_steps),
		test_in_temp_dir(warm_snapshots),
		test_in_temp_dir(a_download_of_unknown_size),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
