/* Finding the git directory of a worktree or a submodule, and what the guest may change in it. */
#include "tests/unit/unit.h"

#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/git_dir.h"
#include "vm/mounts/git_text.h"

static void put(const char *path, const char *text)
{
	AUTO(free) char *dir = path_parent(path);
	struct err err;

	assert_true(make_dirs(dir, &err) &&
		    write_file_atomic(path, text, strlen(text), 0644, &err));
}

static void make_repository(const char *dir, const char *config)
{
	for (const char *const *name = STRINGS("HEAD", "objects/pack/a", "refs/heads/a", "config");
	     *name; name++) {
		AUTO(free) char *path = path_join(dir, *name);

		put(path, config);
	}
}

static bool find(struct mount_spec *git, const char *folder, const char *pointer)
{
	AUTO(mount_spec_release) struct mount_spec spec = { .name = xstrdup("app") };
	AUTO(free) char *file = path_join(folder, ".git");

	put(file, pointer);
	spec.host_path = realpath(folder, NULL);
	mount_spec_release(git);
	return git_dir_find(git, &spec);
}

TEST(only_a_directory_that_points_back_is_followed)
{
	AUTO(mount_spec_release) struct mount_spec git = { 0 };

	make_repository("main/.git", "");
	make_repository("other/.git", "");
	make_repository("main/.git/modules/lib", "[core]\n\tworktree = ../../../lib\n");
	put("main/.git/worktrees/tree/gitdir", "../../../../tree/.git\n");
	put("main/.git/worktrees/tree/commondir", "../../../../other/.git\n");
	assert_true(find(&git, "tree", "gitdir: ../main/.git/worktrees/tree\n"));
	assert_true(has_suffix(git.host_path, "/main/.git"));
	assert_string_equal(git.own_git_dir, "/worktrees/tree");
	assert_true(find(&git, "main/lib", "gitdir: ../.git/modules/lib\n"));
	assert_true(has_suffix(git.host_path, "/main/.git/modules/lib"));

	assert_false(find(&git, "tree", "gitdir: ../other/.git\n"));
	assert_false(find(&git, "tree", "gitdir: ../main/.git/modules/lib\n"));
	assert_false(find(&git, "stranger", "gitdir: ../main/.git/worktrees/tree\n"));
}

TEST(nothing_that_a_guest_could_write_makes_a_repository)
{
	AUTO(mount_spec_release) struct mount_spec git = { 0 };

	make_repository("bare.git", "");
	put("bare.git/worktrees/own/gitdir", "../.git\n");
	assert_false(find(&git, "bare.git/worktrees", "gitdir: own\n"));
	make_repository("data", "[core]\nworktree = ../app\n");
	assert_false(find(&git, "app", "gitdir: ../data\n"));

	/* A link in the place of a worktree within the folder. */
	make_repository("other.git", "");
	put("other.git/worktrees/sub/gitdir", "../../../app/sub/.git\n");
	assert_int_equal(symlink(".", "app/sub"), 0);
	assert_false(find(&git, "app", "gitdir: ../other.git/worktrees/sub\n"));
}

static void assert_changes(const struct mount_spec *git, bool allowed, const char *const *paths)
{
	for (; *paths; paths++)
		if (git_dir_may_change(git, *paths) != allowed)
			fail_msg("%s", *paths);
}

TEST(hooks_settings_pointers_and_other_work_trees_stay_as_they_are)
{
	AUTO(mount_spec_release) struct mount_spec git = { 0 };

	make_repository("a.git", "");
	make_repository("a.git/worktrees/tree/modules/x/refs/y", "");
	put("a.git/worktrees/tree/gitdir", "../../../tree/.git\n");
	assert_true(find(&git, "tree", "gitdir: ../a.git/worktrees/tree"));
	assert_changes(&git, true,
		       STRINGS("objects/0f/tmp_obj_a", "refs/heads/a/b.lock", "logs/refs/heads/a",
			       "packed-refs.new", "worktrees/tree/HEAD",
			       "worktrees/tree/index.lock",
			       "worktrees/tree/modules/x/refs/y/objects/pack/b"));
	assert_changes(&git, false,
		       STRINGS("config", "config.lock", "hooks/HEAD", "HEAD", "index", "logs",
			       "logs/HEAD", "rr-cache", "rr-cache/a", "objects", "objects/info",
			       "objects/info/alternates", "objects/INFO/alternates",
			       "info/attributes", "worktrees/tree", "worktrees/tree2/HEAD",
			       "worktrees/tree/gitdir", "worktrees/tree/commondir",
			       "worktrees/tree/config.worktree", "worktrees/tree/objects/pack",
			       "worktrees/tree/modules/x/refs",
			       "worktrees/tree/modules/x/refs/y/config",
			       "worktrees/tree/modules/x/refs/y/hooks/a"));
}

TEST(any_work_tree_that_git_could_write_is_read_and_taken_out)
{
	for (int round = 0; round < 2000; round++) {
		AUTO(buf_release) struct buf path = { 0 };
		AUTO(buf_release) struct buf config = { 0 };

		buf_add_str(&config, "[Core]\n\tbare = false\n\tWorkTree = \"");
		for (size_t left = 1 + random_below(12); left; left--) {
			static const char letters[] = { 'a', '/', ' ', '#', ';', '"', '\\', '=' };
			char letter = RANDOM_ITEM(letters);

			buf_add(&path, &letter, 1);
			buf_printf(&config, "%s%c", strchr("\"\\", letter) ? "\\" : "", letter);
		}
		buf_add_str(&config, "\"  ; note\r\n[other]\nworktree = no\n");

		AUTO(free) char *found = git_config_take_work_tree(config.data);

		assert_string_equal(found, path.data);
		assert_contains(config.data, "\nworktree = no\n");
		random_mutate(&config);
		free(git_config_take_work_tree(config.data));
		assert_null(git_config_take_work_tree(config.data));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		test_in_temp_dir(only_a_directory_that_points_back_is_followed),
		test_in_temp_dir(nothing_that_a_guest_could_write_makes_a_repository),
		test_in_temp_dir(hooks_settings_pointers_and_other_work_trees_stay_as_they_are),
		cmocka_unit_test(any_work_tree_that_git_could_write_is_read_and_taken_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
