/* Those of docs/limits.md that would take a VM too long, each at its number and one past it. */
#include "tests/unit/unit.h"

#include <stdio.h>
#include <sys/resource.h>

#include "image/checkpoint.h"
#include "tests/unit/mount_arena.h"
#include "vm/desktop/actions.h"
#include "vm/desktop/screen.h"
#include "vm/review/inventory.h"

static bool has_room_for_a_checkpoint(void)
{
	struct err err = { 0 };
	AUTO(free) char *dir = checkpoint_new_dir(".", "new", &err);

	if (!dir)
		assert_contains(err.message, "10000 checkpoints at most");
	return dir;
}

TEST(checkpoints_in_a_sandbox)
{
	assert_int_equal(mkdir("checkpoints", 0700), 0);
	for (int count = 0; count < 10000; count++) {
		AUTO(free) char *dir = xasprintf("checkpoints/%d", count);

		if (count == 9999)
			assert_true(has_room_for_a_checkpoint());
		assert_int_equal(mkdir(dir, 0700), 0);
	}
	assert_false(has_room_for_a_checkpoint());
}

static bool takes_pattern(int parts)
{
	AUTO(fs_free) struct fs *fs = fs_new();
	AUTO(buf_release) struct buf pattern = { 0 };

	while (parts--)
		buf_add_str(&pattern, "/a");
	return globs_add(&fs->globs, GLOB_HIDE, pattern.data, &(struct err){ 0 });
}

TEST(parts_of_patterns)
{
	assert_true(takes_pattern(1023));
	assert_false(takes_pattern(1024));
}

/* Returns an errno, or moves *node to the child. */
static int look_up(struct fs *fs, uint64_t *node, const char *name)
{
	AUTO(buf_release) struct buf body = { 0 };

	buf_add(&body, name, strlen(name) + 1);

	struct arena_reply reply = arena_ask(fs, OP_LOOKUP, *node, &body);

	if (!reply.error)
		memcpy(node, reply.data, sizeof(*node));
	arena_discard_output(fs);
	return reply.error;
}

TEST(depth_in_a_mount)
{
	AUTO(fs_free) struct fs *fs = fs_new();
	uint64_t node = arena_share(fs, "top=.", false)->root->id;
	int depth = 0, error = 0;

	/* No path is that long, so the test walks down too. */
	for (; !error && depth < 3000; depth++) {
		assert_true(mkdir("d", 0700) == 0 && chdir("d") == 0);
		error = look_up(fs, &node, "d");
	}
	for (int left = depth; left--;)
		assert_true(chdir("..") == 0 && rmdir("d") == 0);

	/* The last directory that can be entered still shows its children's names. */
	assert_int_equal(error, ENAMETOOLONG);
	assert_int_equal(depth, 2048 + 2);
}

TEST(files_of_a_guest)
{
	AUTO(fs_free) struct fs *fs = fs_new();
	struct share *share = arena_share(fs, "top=.", false);
	uint64_t last = share->root->id, extra = last;

	/* The host would take too long to make so many, so the others exist in the server alone. */
	while (fs->by_id.count < 999999) {
		uint64_t id = ++fs->last_node;

		node_new(fs, share, id, (struct identity){ .ino = UINT64_MAX - id });
	}
	arena_put("last", "");
	arena_put("extra", "");
	assert_int_equal(look_up(fs, &last, "last"), 0);
	assert_int_equal(look_up(fs, &extra, "extra"), ENFILE);
}

static uint64_t create_and_remove(struct fs *fs, uint64_t dir)
{
	AUTO(buf_release) struct buf body = { 0 };

	buf_add(&body, &(struct create_in){ .mode = 0644 }, sizeof(struct create_in));
	buf_add(&body, "new", sizeof("new"));
	assert_int_equal(arena_ask(fs, OP_CREATE, dir, &body).error, 0);
	buf_consume(&body, sizeof(struct create_in));
	assert_int_equal(arena_ask(fs, OP_UNLINK, dir, &body).error, 0);
	arena_discard_output(fs);
	return fs->last_node;
}

static int read_error(struct fs *fs, uint64_t node)
{
	AUTO(buf_release) struct buf body = { 0 };

	buf_add(&body, &(struct io_in){ .size = 1 }, sizeof(struct io_in));
	return arena_ask(fs, OP_READ, node, &body).error;
}

TEST(deleted_files_of_a_guest)
{
	struct rlimit descriptors;

	assert_int_equal(getrlimit(RLIMIT_NOFILE, &descriptors), 0);
	descriptors.rlim_cur = 2 * 4096 + 100;
	if (setrlimit(RLIMIT_NOFILE, &descriptors) < 0) {
		print_message("this host allows too few descriptors\n");
		skip();
	}

	AUTO(fs_free) struct fs *fs = fs_new();
	uint64_t top = arena_share(fs, "top=.", false)->root->id;
	uint64_t oldest = create_and_remove(fs, top), next = create_and_remove(fs, top);

	for (int count = 2; count < 4096; count++)
		create_and_remove(fs, top);
	assert_true(fs->removed_files.count == 4096 && node_by_id(fs, oldest)->fd >= 0);
	create_and_remove(fs, top);
	assert_int_equal(read_error(fs, oldest), ESTALE);
	assert_int_equal(read_error(fs, next), 0);
}

static void add_change(struct buf *list, const char *path)
{
	size_t start = record_begin(list, COW_ENTRY);

	record_add_string(list, COW_TAG_PATH, path);
	record_add_number(list, COW_TAG_MODE, S_IFDIR);
	record_end(list, start);
}

static void assert_last_is_too_many(struct buf *list, const char *path, const char *complaint)
{
	AUTO(inventory_release) struct inventory at = { 0 };
	AUTO(inventory_release) struct inventory past = { 0 };
	struct err err = { 0 };

	assert_true(inventory_parse(&at, list->data, list->len, &err));
	add_change(list, path);
	assert_false(inventory_parse(&past, list->data, list->len, &err));
	assert_contains(err.message, complaint);
}

TEST(changes_in_a_review)
{
	AUTO(buf_release) struct buf list = { 0 };
	char name[16];

	for (int count = 0; count < 1000000; count++) {
		snprintf(name, sizeof(name), "%06d", count);
		add_change(&list, name);
	}
	assert_last_is_too_many(&list, "last", "over 1000000 changes");
}

TEST(depth_in_a_review)
{
	AUTO(buf_release) struct buf list = { 0 };
	AUTO(buf_release) struct buf path = { 0 };

	buf_add_str(&path, "d");
	for (int depth = 0; depth < 256; depth++) {
		add_change(&list, path.data);
		buf_add_str(&path, "/d");
	}
	assert_last_is_too_many(&list, path.data, "over 256 deep");
}

/* Takes over fields, which is JSON. */
static bool is_planned(const char *action, char *fields)
{
	struct err err = { 0 };
	AUTO(steps_release) struct steps steps = { 0 };
	AUTO(cJSON_Delete) cJSON *parsed = json_parse(fields, strlen(fields), &err);

	free(fields);
	return action_plan(action, parsed, &steps, &err);
}

TEST(desktop_actions)
{
	for (int over = 0; over <= 1; over++) {
		char *text = xasprintf("{\"text\":\"%*s\"}", 32768 + over, "");
		char *keys = xasprintf("{\"keys\":\"a+b+c+d+e+f+g+h%s\"}", over ? "+i" : "");

		assert_int_equal(is_planned("type", text), !over);
		assert_int_equal(is_planned("key", keys), !over);
		assert_int_equal(is_planned("click", xasprintf("{\"count\":%d}", 100 + over)),
				 !over);
	}
}

TEST(a_screen)
{
	AUTO(screen_release) struct screen screen = { 0 };

	buf_printf(&screen.pixels, "P6\n1 4096\n255\n%*s", 3 * 4096, "");
	assert_true(screen_parse_ppm(&screen, &(struct err){ 0 }));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		test_in_temp_dir(checkpoints_in_a_sandbox),
		cmocka_unit_test(parts_of_patterns),
		test_in_temp_dir(depth_in_a_mount),
		test_in_temp_dir(files_of_a_guest),
		test_in_temp_dir(deleted_files_of_a_guest),
		cmocka_unit_test(changes_in_a_review),
		cmocka_unit_test(depth_in_a_review),
		cmocka_unit_test(desktop_actions),
		cmocka_unit_test(a_screen),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
