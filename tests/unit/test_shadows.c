/* The agent's walk over a guest's changes, while a program goes on changing them. */
#include "tests/unit/unit.h"

#ifdef __linux__
/* NOLINTBEGIN(bugprone-suspicious-include): the agent is in no library */
#include "agent/cow/bases.c"
#include "agent/cow/layers.c"
#include "agent/cow/shadows.c"
/* NOLINTEND(bugprone-suspicious-include) */

#include "util/files.h"

static const struct cow_base first = { BASE_CONTENT }, later = { BASE_UNKNOWN };

/* A file stands in for the whiteout, which only root can make. */
static void remove_as_overlay(const char *path)
{
	struct err err = { 0 };

	assert_true(remove_tree(path, &err) && write_file_atomic(path, "", 0, 0600, &err));
}

static void remove_before_listing(void *context, const char *dir)
{
	if (strcmp(dir, "d/e") == 0)
		remove_as_overlay(context);
}

TEST(a_base_outlasts_the_removal_of_its_directory_during_a_walk)
{
	AUTO(layers_close) struct layers layers = LAYERS_INIT;
	struct shadows shadows = { 0 };

	layers.upper = open_dir_in(AT_FDCWD, "");
	assert_true(make_dirs("d/e", &(struct err){ 0 }));
	remove_as_overlay("d/e/file");
	shadows_put(&shadows, "d/e/file", &first);
	shadows_put(&shadows, "discarded", &first);
	bases_update(&shadows, &layers, &later,
		     &(struct dir_watcher){ remove_before_listing, "d" });
	bases_update(&shadows, &layers, &later, NULL);
	assert_non_null(shadows_find(&shadows, "d/e/file"));
	assert_int_equal(shadows_find(&shadows, "d/e/file")->base.kind, first.kind);
	assert_null(shadows_find(&shadows, "discarded"));
	shadows_release(&shadows);
}

TEST(what_has_replaced_a_directory_is_not_merged)
{
	struct stat st = { 0 };

	assert_true(mkdir("d", 0700) == 0 && stat_in(AT_FDCWD, "d", &st));
	assert_true(is_merged_dir(AT_FDCWD, "d", &st));
	remove_as_overlay("d");
	assert_false(is_merged_dir(AT_FDCWD, "d", &st));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		test_in_temp_dir(a_base_outlasts_the_removal_of_its_directory_during_a_walk),
		test_in_temp_dir(what_has_replaced_a_directory_is_not_merged),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void)
{
	return 0;
}
#endif
