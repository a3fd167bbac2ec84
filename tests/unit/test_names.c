/* Which names a --hide pattern, a hold or a path of a diff stands for. */
#include "tests/unit/unit.h"

#include <fnmatch.h>

#include "util/text.h"
#include "vm/review/holds.h"
#include "vm/review/pathspec.h"

static bool hides(const char *pattern, const char *name)
{
	AUTO(globs_release) struct globs globs = { 0 };

	assert_true(globs_add(&globs, GLOB_HIDE, pattern, &(struct err){ 0 }));
	return globs_step(&globs, &globs.top, name, NULL) == GLOB_HIDE;
}

/* Each row is one letter, or none, to some file system. */
static const char *const letters[][4] = {
	{ "k", "K", "\u212a", "\uff4b" },
	{ "s", "S", "\u017f", "s\u200d" },
	{ "ss", "\u00df", "\u1e9e", "\u017fS" },
	{ "fi", "\ufb01", "FI", "f\u0131" },
	{ "\u00e9", "e\u0301", "\u00c9", "E\u034f\u0301" },
	{ "\u1e69", "s\u0323\u0307", "S\u0307\u0323", "\u1e61\u0323" },
	{ "\u03c3", "\u03c2", "\u03a3", "\u03c3\u00ad" },
	{ "\u1fb4", "\u03b1\u0345\u0301", "\u03ac\u03b9", "\u0386\u0345" },
	{ "\ud55c", "\u1112\u1161\u11ab", "\ud558\u11ab", "\ud55c" },
	{ "", "\u200c", "\ufeff", "\u202a\u206f" },
	{ "\xff", "\xff", "\xff\u200c", "\xff" },
};

TEST(every_spelling_of_a_hidden_name_is_hidden)
{
	for (int round = 0; round < 3000; round++) {
		AUTO(buf_release) struct buf pattern = { 0 };
		AUTO(buf_release) struct buf name = { 0 };

		buf_add_str(&pattern, random_below(2) ? "*." : "a.");
		buf_add_str(&name, "A.");
		for (size_t left = 1 + random_below(4); left; left--) {
			size_t row = random_below(ARRAY_SIZE(letters));

			buf_add_str(&pattern, RANDOM_ITEM(letters[row]));
			buf_add_str(&name, RANDOM_ITEM(letters[row]));
		}
		assert_true(hides(pattern.data, name.data));
		buf_add_byte(&name, 'x');
		assert_false(hides(pattern.data, name.data));
	}
	assert_true(hides("[a-z]ey", "\u212aey") && hides("?ey", "\u212aey"));
	assert_true(hides("cafe*", "caf\u00e9") && hides("caf??", "cafe\u0301"));
	assert_true(hides("\uff3ba\uff3d", "[A]") && !hides("\uff0a", "a"));
	assert_false(hides("cafe", "caf\u00e9"));
}

TEST(every_spelling_of_a_held_name_is_held)
{
	assert_int_equal(hold_for_path(".g\u200cit/hooks/x", false), HOLD_RUNS_CODE);
	assert_int_equal(hold_for_path("a/\ufeff.git/\u200cconfig", false), HOLD_RUNS_CODE);
	assert_int_equal(hold_for_path(".hu\u017f\u212ay/x", false), HOLD_RUNS_CODE);
	assert_int_equal(hold_for_path(".pre-commit-con\ufb01g.yaml", false), HOLD_RUNS_CODE);
	assert_int_equal(hold_for_path("bare/HE\u200dAD", false), HOLD_RUNS_CODE);
	assert_int_equal(hold_for_path(".g\u00eft/hooks/x", false), HOLD_NONE);
	assert_true(is_apply_draft("a/.e\u017fq-apply.tmp3"));
}

static void add_random_path(struct buf *path, const char *const *parts, size_t count)
{
	for (size_t left = 1 + random_below(3); left; left--)
		buf_printf(path, "%s%s", path->len ? "/" : "", parts[random_below(count)]);
}

TEST(a_path_covers_what_it_does_in_git_and_the_way_there_is_open)
{
	static const char *const parts[] = { "a", "ab", "[a]", "*", "?", "a*", "\\[a]" };

	for (int round = 0; round < 5000; round++) {
		AUTO(pathspec_release) struct pathspec spec = { 0 };
		AUTO(buf_release) struct buf text = { 0 };
		AUTO(buf_release) struct buf rest = { 0 };
		const char *start = random_below(2) ? "[a]/" : "";
		bool excludes = random_below(2);

		add_random_path(&text, parts, ARRAY_SIZE(parts));
		add_random_path(&rest, parts, 3);

		AUTO(free) char *given = xasprintf("%s%s", excludes ? ":!" : "", text.data);
		AUTO(free) char *path = xasprintf("%s%s", start, rest.data);
		bool matches =
			tree_holds(text.data, rest.data) || !fnmatch(text.data, rest.data, 0);

		assert_true(pathspec_add(&spec, "/top", *start ? "/top/[a]" : NULL, given,
					 &(struct err){ 0 }));
		assert_int_equal(pathspec_covers(&spec, path) != NULL, matches != excludes);
		assert_true(!*start || (pathspec_covers(&spec, "a/a") != NULL) == excludes);
		for (char *end = strchr(path, '\0'); matches != excludes && end;
		     end = strrchr(path, '/')) {
			*end = '\0';
			assert_true(pathspec_reaches(&spec, path));
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_spelling_of_a_hidden_name_is_hidden),
		cmocka_unit_test(every_spelling_of_a_held_name_is_held),
		cmocka_unit_test(a_path_covers_what_it_does_in_git_and_the_way_there_is_open),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
