/* What users type: mounts and patterns. */
#include "tests/unit/unit.h"

#include <fnmatch.h>

#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/globs.h"
#include "vm/mounts/spec.h"

static void assert_mounts_at(const char *text, const char *name, const char *dir, const char *guest)
{
	AUTO(mount_words_release) struct mount_words words = { 0 };
	AUTO(mount_spec_release) struct mount_spec spec = { 0 };
	struct err err;

	assert_true(make_dirs(dir, &err) && mount_words_parse(&words, text, &err) &&
		    mount_spec_resolve(&spec, &words, false, false, &err));
	assert_string_equal(spec.name, name);
	assert_string_equal(path_name(spec.host_path), dir);
	assert_string_equal(strlist_vector(&spec.targets)[0], guest);
}

TEST(names_and_guest_paths)
{
	assert_mounts_at("app/", "app", "app", "/mnt/app");
	assert_mounts_at("x=app", "x", "app", "/mnt/x");
	assert_mounts_at("app:/srv//www/", "www", "app", "/srv/www");
	assert_mounts_at("x=./app:/home/me/app", "x", "app", "/home/me/app");
	assert_mounts_at("my app, v2", "my-app-v2", "my app, v2", "/mnt/my-app-v2");
	assert_mounts_at("./a=b", "a-b", "a=b", "/mnt/a-b");
	assert_mounts_at("a:b", "a-b", "a:b", "/mnt/a-b");
	assert_mounts_at("é", "mount", "é", "/mnt/mount");
	assert_mounts_at("app:ro", "app", "app", "/mnt/app");
	assert_mounts_at("x=app:/srv/a:b/c:rw", "x", "app", "/srv/a:b/c");
	assert_mounts_at("only:ro", "only-ro", "only:ro", "/mnt/only-ro");

	/* A guest that can make this directory must not change what app:ro means. */
	assert_mounts_at("app:ro/", "app-ro", "app:ro", "/mnt/app-ro");
	assert_mounts_at("app:ro", "app", "app", "/mnt/app");
}

TEST(any_accepted_mount_has_a_plain_name_and_tidy_targets)
{
	static const char *const parts[] = { "a",  "a", ".", "..",  "/",   "/",  ":",
					     ":/", "=", " ", "usr", ":ro", ":rw" };
	size_t accepted = 0;
	struct err err;

	assert_true(make_dirs("a/a", &err));
	for (int round = 0; round < 5000; round++) {
		AUTO(mount_words_release) struct mount_words words = { 0 };
		AUTO(mount_spec_release) struct mount_spec spec = { 0 };
		AUTO(buf_release) struct buf text = { 0 };

		for (size_t left = random_below(7); left; left--)
			buf_add_str(&text, RANDOM_ITEM(parts));
		if (!mount_words_parse(&words, buf_str(&text), &err) ||
		    !mount_spec_resolve(&spec, &words, false, random_below(2), &err))
			continue;
		accepted++;
		assert_int_equal(spec.read_only, has_suffix(text.data, ":ro"));
		assert_null(strchr(path_name(spec.targets.items[0]), ':'));
		assert_true(*spec.name != '.' && !strpbrk(spec.name, "/ :="));
		for (size_t i = 0; i < spec.targets.count; i++) {
			AUTO(free) char *target = xasprintf("%s/", spec.targets.items[i]);

			assert_true(*target == '/' && !strstr(target, "//") &&
				    !strstr(target, "/../"));
			assert_string_not_equal(target, "/usr/");
		}
	}
	assert_true(accepted > 100);
}

static bool hides(const char *pattern, const char *path)
{
	AUTO(globs_release) struct globs globs = { 0 };
	AUTO(free) char *copy = xstrdup(path);
	struct err err;
	char *rest;

	assert_true(globs_add(&globs, GLOB_HIDE, pattern, &err));

	struct glob_state at = globs.top;

	for (char *name = strtok_r(copy, "/", &rest); name; name = strtok_r(NULL, "/", &rest))
		if (globs_step(&globs, &at, name, &at) == GLOB_HIDE)
			return true;
	return false;
}

TEST(patterns)
{
	assert_true(hides(".env", "a/b/.env") && hides(".env", ".ENV") && !hides(".env", ".envrc"));
	assert_true(hides("*.pem", "a/.key.pem") && hides("keys/", "a/keys/b"));
	assert_true(hides("/a", "a") && hides("./a", "a") && !hides("/a", "b/a"));
	assert_true(hides("a/**/c", "a/c") && hides("a/**/c", "a/b/b/c") &&
		    !hides("a/**/c", "b/c"));
}

static void add_random_path(struct buf *path, const char *const *parts, size_t count)
{
	for (size_t left = 1 + random_below(4); left; left--)
		buf_printf(path, "/%s", parts[random_below(count)]);
}

TEST(a_path_pattern_matches_as_fnmatch_does)
{
	static const char *const parts[] = { "a", "b", "ab", "*", "?", "a*", "[!a]" };

	for (int round = 0; round < 5000; round++) {
		AUTO(buf_release) struct buf pattern = { 0 };
		AUTO(buf_release) struct buf path = { 0 };

		add_random_path(&pattern, parts, ARRAY_SIZE(parts));
		add_random_path(&path, parts, 3);
		assert_int_equal(hides(pattern.data, path.data),
				 !fnmatch(pattern.data, path.data, FNM_PATHNAME | FNM_LEADING_DIR));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		test_in_temp_dir(names_and_guest_paths),
		test_in_temp_dir(any_accepted_mount_has_a_plain_name_and_tidy_targets),
		cmocka_unit_test(patterns),
		cmocka_unit_test(a_path_pattern_matches_as_fnmatch_does),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
