/* Exports and imports of made-up checkpoints, through a folder. */
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "image/base.h"
#include "image/checkpoint.h"
#include "image/pin.h"
#include "image/portable/collect.h"
#include "image/portable/parts.h"
#include "image/qcow2.h"
#include "tests/unit/portable_rules.h"
#include "util/files.h"
#include "util/thread.h"

#define CHECKPOINT "home/checkpoints/one"
#define IMPORTED "to/checkpoints/" PORTABLE_TAG
#define NOTICE "0123456789abcdef0123456789abcdef"

static struct err err;

static void require(bool succeeded)
{
	if (!succeeded)
		fail_msg("%s", err.message);
}

/* With holes, zeros that are no holes, and parts that start as compressed data does. */
static void make_file(const char *path, size_t size)
{
	static const uint8_t magics[][4] = { { 0x28, 0xb5, 0x2f, 0xfd }, { 0x1f, 0x8b, 0x08 } };
	AUTO(close) int fd = create_file(path, &err);
	char piece[9000];

	require(fd >= 0);
	for (size_t at = 0; at < size; at += PART_BYTES) {
		size_t choice = at ? random_below(4) : 2 + random_below(2);

		random_fill(piece, sizeof(piece));
		if (choice == 1)
			memset(piece, 0, sizeof(piece));
		if (choice == 2)
			memcpy(piece, magics[random_below(2)], sizeof(*magics));
		if (choice)
			assert_true(pwrite_all(fd, piece, sizeof(piece), (off_t)at));
	}
	assert_int_equal(ftruncate(fd, (off_t)size), 0);
}

static void make_layer(const char *path)
{
	AUTO(close) int fd = create_file(path, &err);

	require(fd >= 0 && qcow2_create(fd, GIB, &err));
}

static void record_checkpoint(void)
{
	AUTO(free) char *id = pinned_image_id("home");

	unlink(CHECKPOINT "/" CHECKPOINT_RECORD);
	require(checkpoint_finish(CHECKPOINT, NULL, 0, id, cJSON_CreateObject(), &err));
}

static struct objects *make_home(size_t memory_bytes)
{
	const struct base_description base = { "base", "base", "", arch_host() };

	require(make_dirs("base", &err) && make_dirs(CHECKPOINT, &err));
	make_file("base/" BASE_KERNEL, 100);
	make_file("base/" BASE_INITRD, 200);
	make_layer("base/" BASE_DISK);
	require(base_finish("base", &base, &err));

	AUTO(image_close) struct image *image = base_read("base", &err);

	require(image && pin_create(image, "home/image", &err));
	make_layer(CHECKPOINT "/layer-0000000007.qcow2");
	make_file(CHECKPOINT "/memory", memory_bytes);
	make_file(CHECKPOINT "/state", 300);
	make_file(CHECKPOINT "/mounts", 40);
	record_checkpoint();
	return objects_open("store", &err);
}

static struct portable_totals export_as(struct objects *objects, const char *label)
{
	struct portable_totals totals;

	require(portable_export(objects, &(struct portable_export){ label, "home", "one" }, &totals,
				&err));
	return totals;
}

static bool import_from(struct objects *objects, const char *label, struct portable_totals *totals)
{
	AUTO(cJSON_Delete) cJSON *manifest =
		portable_import(objects, &(struct portable_import){ label, "to" }, totals, &err);

	return manifest != NULL;
}

static void assert_same_file(const char *path, const char *other)
{
	struct sha256 first, second;

	require(sha256_file(path, &first, &err) && sha256_file(other, &second, &err));
	assert_string_equal(first.hex, second.hex);
}

static cJSON *file_of(const cJSON *manifest, const char *kind)
{
	cJSON *file;

	cJSON_ArrayForEach(file, json_get(manifest, "files"))
		if (streq(text_of(file, "kind"), kind))
			break;
	return file;
}

static const char *first_part(const cJSON *manifest, const char *kind)
{
	return json_string(cJSON_GetArrayItem(json_get(file_of(manifest, kind), "parts"), 0));
}

static void resize(cJSON *file, uint64_t size, const char *part, uint64_t data_bytes)
{
	for (const char *const *key = STRINGS("size", "dataBytes", "parts"); *key; key++)
		cJSON_DeleteItemFromObject(file, *key);
	json_add_int(file, "size", (int64_t)size);
	json_add_int(file, "dataBytes", (int64_t)data_bytes);

	cJSON *parts = json_add_array(file, "parts");

	for (uint64_t at = 0; at < size; at += PART_BYTES)
		json_add_string(parts, NULL, part);
}

static bool import_forged(struct objects *objects, const cJSON *manifest)
{
	AUTO(buf_release) struct buf text = { 0 };

	json_print(&text, manifest);
	require(objects_put(objects, "manifests/forged", text.data, text.len, &err));
	return import_from(objects, "forged", NULL);
}

static bool passes(const cJSON *manifest)
{
	AUTO(buf_release) struct buf text = { 0 };

	json_print(&text, manifest);
	return check_any_manifest(text.data, text.len);
}

static uint64_t collected(struct objects *objects)
{
	uint64_t count;

	require(portable_collect(objects, &count, &err));
	return count;
}

TEST(random_checkpoints_come_back_and_only_news_is_sent)
{
	for (int round = 0; round < 6; round++) {
		size_t size = (1 + random_below(5)) * PART_BYTES + random_below(3) - 1;
		AUTO(objects_close) struct objects *objects = make_home(size);
		struct portable_totals first = export_as(objects, "a");

		assert_int_equal(first.moved_parts, first.parts);
		assert_int_equal(export_as(objects, "b").moved_parts, 0);
		make_file(CHECKPOINT "/pages-00", 1 + random_below(PART_BYTES));
		record_checkpoint();
		assert_int_equal(export_as(objects, "b").moved_parts, 1);
		require(import_from(objects, "b", NULL));
		assert_same_file(CHECKPOINT "/memory", IMPORTED "/memory");
		assert_same_file(CHECKPOINT "/pages-00", IMPORTED "/pages-00");
		assert_same_file(CHECKPOINT "/layer-0000000007.qcow2",
				 IMPORTED "/layer-0000000001.qcow2");
		assert_same_file("base/kernel", "to/image/kernel");
		assert_true(tree_size(IMPORTED "/memory") < PART_BYTES / 2);
		assert_int_equal(collected(objects), 0);
		require(portable_remove(objects, "b", &err));
		assert_int_equal(collected(objects), 1);
		require(import_from(objects, "a", NULL));
		assert_false(path_exists(IMPORTED "/pages-00"));
		for (const char *const *dir = STRINGS("base", "home", "store", "to"); *dir; dir++)
			require(remove_tree(*dir, &err));
	}
}

TEST(an_export_may_hold_the_disk_or_the_image_alone)
{
	AUTO(objects_close) struct objects *objects = make_home(PART_BYTES);

	require(portable_export(objects, &(struct portable_export){ "disk", "home", "one", true },
				NULL, &err) &&
		portable_export(objects, &(struct portable_export){ "image", "home" }, NULL, &err));
	require(import_from(objects, "disk", NULL));
	assert_true(path_exists("to/disk") && !path_exists(IMPORTED "/memory"));
	require(import_from(objects, "image", NULL));
	assert_true(pin_exists("to/image") && !path_exists("to/disk") && !path_exists(IMPORTED));
}

TEST(mutated_manifests_and_replies_are_refused_or_safe)
{
	static const char listing[] =
		"<ListBucketResult><IsTruncated>true</IsTruncated><Contents><Key>p/a</Key><Size>1"
		"</Size><LastModified>2026-01-02T03:04:05.000Z</LastModified></Contents><Code>A"
		"</Code><NextContinuationToken>a&amp;b</NextContinuationToken></ListBucketResult>";
	AUTO(objects_close) struct objects *objects = make_home(3 * PART_BYTES);
	AUTO(buf_release) struct buf good = { 0 };
	AUTO(strlist_release) struct strlist names = { 0 };
	AUTO(free) char *next = NULL;
	int passed = 0;

	export_as(objects, "a");
	require(objects_get(objects, "manifests/a", MIB, &good, &err) &&
		s3_read_listing(listing, "p/", add_listed, &names, &next, &err));
	assert_string_equal(next, "a&b");
	assert_int_equal(names.count, 1);
	for (int round = 0; round < 5000; round++) {
		AUTO(buf_release) struct buf manifest = { 0 };
		AUTO(buf_release) struct buf reply = { 0 };

		buf_add(&manifest, good.data, good.len);
		buf_add_str(&reply, listing);
		random_mutate(&manifest);
		random_mutate(&reply);
		passed += check_any_manifest(manifest.data, manifest.len);
		check_any_reply(buf_str(&reply));
	}
	assert_in_range(passed, 1, 4999);
}

TEST(a_manifest_has_exact_limits)
{
	AUTO(objects_close) struct objects *objects = make_home(PART_BYTES);
	char label[PORTABLE_LABEL_MAX + 2] = "";

	assert_true(portable_check_label(memset(label, 'a', PORTABLE_LABEL_MAX), &err));
	assert_false(portable_check_label(memset(label, 'a', PORTABLE_LABEL_MAX + 1), &err));
	assert_false(portable_check_label("../a", &err));
	export_as(objects, "a");

	AUTO(cJSON_Delete) cJSON *manifest = portable_describe(objects, "a", &err);
	cJSON *files = json_get(manifest, "files"), *layer = file_of(manifest, "layer");
	uint64_t most = (uint64_t)(MANIFEST_MAX_PARTS - 6) * PART_BYTES;

	resize(layer, most, NULL, 0);
	assert_true(passes(manifest));
	resize(layer, most + 1, NULL, 0);
	assert_false(passes(manifest));
	resize(layer, 1, NULL, 0);
	for (int count = 1; count < MANIFEST_MAX_LAYERS; count++)
		json_add(files, NULL, cJSON_Duplicate(layer, true));
	assert_true(passes(manifest));
	json_add(files, NULL, cJSON_Duplicate(layer, true));
	assert_false(passes(manifest));
	assert_int_equal(truncate("store/manifests/a", MANIFEST_MAX_BYTES + 1), 0);
	assert_null(portable_describe(objects, "a", &err));
	assert_contains(err.message, "larger than");
}

TEST(bombs_and_false_parts_are_refused_and_an_import_resumes)
{
	AUTO(objects_close) struct objects *objects = make_home(PART_BYTES);
	AUTO(free) char *content = memset(xmalloc(8 * PART_BYTES), 'x', 8 * PART_BYTES);
	struct portable_totals sent = export_as(objects, "a"), fetched;
	AUTO(cJSON_Delete) cJSON *manifest = portable_describe(objects, "a", &err);
	AUTO(free) char *key = part_key(first_part(manifest, "memory"));
	struct part part = { .len = 8 * PART_BYTES };

	memcpy(part.name.hex, first_part(manifest, "memory"), sizeof(part.name.hex));
	for (; part.len >= PART_BYTES; part.len /= 8) {
		require(part_store(objects, &part, content, &err));
		assert_false(import_from(objects, "a", NULL));
		assert_contains(err.message, "is damaged");
	}
	require(objects_delete(objects, key, &err));
	assert_false(import_from(objects, "a", NULL));
	assert_contains(err.message, "lacks parts/");
	assert_false(path_exists("to/image"));
	assert_int_equal(export_as(objects, "a").moved_parts, 1);
	require(import_from(objects, "a", &fetched));
	assert_in_range(fetched.moved_parts, 1, sent.parts - 3);
	assert_same_file(CHECKPOINT "/memory", IMPORTED "/memory");

	require(sha256_large(content, part.len = PART_BYTES, &part.name, &err) &&
		part_store(objects, &part, content, &err));
	resize(file_of(manifest, "memory"), 64 * GIB, part.name.hex, PART_BYTES);
	assert_false(import_forged(objects, manifest));
	assert_contains(err.message, "more than its manifest says");
	assert_true(tree_size("to") < 4 * PART_BYTES);
}

TEST(an_import_has_no_say_in_ids_or_data_files)
{
	AUTO(objects_close) struct objects *objects = make_home(PART_BYTES);
	AUTO(free) char *original = pinned_image_id("home");

	export_as(objects, "a");
	require(import_from(objects, "a", NULL));

	AUTO(free) char *honest = pinned_image_id("to");
	AUTO(cJSON_Delete) cJSON *manifest = portable_describe(objects, "a", &err);

	resize(file_of(manifest, "kernel"), 1, NULL, 0);
	require(import_forged(objects, manifest));

	AUTO(free) char *forged = pinned_image_id("to");
	AUTO(close) int layer = open(CHECKPOINT "/layer-0000000007.qcow2", O_RDWR);

	assert_string_not_equal(forged, original);
	assert_string_not_equal(forged, honest);
	assert_true(pwrite_all(layer, "\4", 1, 79));
	export_as(objects, "a");
	assert_false(import_from(objects, "a", NULL));
	assert_contains(err.message, "its data in another file");
}

TEST(a_claim_keeps_an_old_part_until_it_expires)
{
	AUTO(objects_close) struct objects *objects = make_home(PART_BYTES);
	uint64_t parts = export_as(objects, "a").parts;
	AUTO(cJSON_Delete) cJSON *manifest = portable_describe(objects, "a", &err);
	AUTO(strlist_release) struct strlist names = { 0 };
	struct notice claim;

	require(objects_put(objects, "manifests/b", "{", 1, &err) &&
		portable_remove(objects, "a", &err));
	assert_false(portable_collect(objects, NULL, &err));
	strlist_add(&names, first_part(manifest, "memory"));
	require(portable_remove(objects, "b", &err) && claim_parts(&claim, objects, &names, &err));
	assert_int_equal(collected(objects), parts - 1);

	AUTO(free) char *path = xasprintf("store/sending/%s", claim.name);
	const struct timespec old = { time(NULL) - 25L * 3600 };

	assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){ old, old }, 0), 0);
	assert_int_equal(collected(objects), 1);
	assert_false(path_exists(path));
}

static void *export_in_thread(void *objects)
{
	const struct portable_export request = { "b", "home", "one" };

	return portable_export(objects, &request, NULL, &(struct err){ 0 }) ? objects : NULL;
}

TEST(an_export_waits_for_a_collector_that_has_doomed_its_part)
{
	AUTO(objects_close) struct objects *objects = make_home(PART_BYTES);

	export_as(objects, "a");

	AUTO(cJSON_Delete) cJSON *manifest = portable_describe(objects, "a", &err);
	AUTO(free) char *key = part_key(first_part(manifest, "memory"));
	void *outcome;

	require(objects_put(objects, "collecting/" NOTICE, path_name(key), 64, &err));

	pthread_t thread = thread_start(export_in_thread, objects);

	/* An export that does not wait is over by then. */
	poll(NULL, 0, 200);
	require(objects_delete(objects, key, &err) &&
		objects_delete(objects, "collecting/" NOTICE, &err));
	pthread_join(thread, &outcome);
	assert_non_null(outcome);
	require(import_from(objects, "b", NULL));
}

static atomic_bool race_is_over;

static void *collect_always(void *objects)
{
	while (!race_is_over)
		if (!portable_collect(objects, NULL, &(struct err){ 0 }))
			return NULL;
	return objects;
}

TEST(exports_that_race_a_collector_stay_whole)
{
	AUTO(objects_close) struct objects *objects = make_home(PART_BYTES);
	pthread_t thread = thread_start(collect_always, objects);
	void *outcome;

	for (int round = 0; round < 12; round++) {
		export_as(objects, "a");
		require(import_from(objects, "a", NULL) && portable_remove(objects, "a", &err));
	}
	race_is_over = true;
	pthread_join(thread, &outcome);
	assert_non_null(outcome);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		test_in_temp_dir(random_checkpoints_come_back_and_only_news_is_sent),
		test_in_temp_dir(an_export_may_hold_the_disk_or_the_image_alone),
		test_in_temp_dir(mutated_manifests_and_replies_are_refused_or_safe),
		test_in_temp_dir(a_manifest_has_exact_limits),
		test_in_temp_dir(bombs_and_false_parts_are_refused_and_an_import_resumes),
		test_in_temp_dir(an_import_has_no_say_in_ids_or_data_files),
		test_in_temp_dir(a_claim_keeps_an_old_part_until_it_expires),
		test_in_temp_dir(an_export_waits_for_a_collector_that_has_doomed_its_part),
		test_in_temp_dir(exports_that_race_a_collector_stay_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
