#include <string.h>

#include "image/containerfile/context.h"
#include "image/containerfile/plan.h"
#include "image/containerfile/words.h"
#include "tests/unit/unit.h"
#include "util/text.h"

/* A line for each step and one for the image's variables, or else the error. */
static char *outline(const char *text, size_t len)
{
	AUTO(containerfile_release) struct containerfile file = { 0 };
	AUTO(build_plan_release) struct build_plan plan = { 0 };
	AUTO(strlist_release) struct strlist given = { 0 };
	struct buf out = { 0 };
	struct err err = { 0 };

	strlist_add(&given, "GIVEN=yes");
	if (!containerfile_parse(&file, text, len, "f", &err) ||
	    !build_plan_make(&plan, &file, &given, &(struct strlist){ 0 }, &err))
		return xstrdup(err.message);
	for (const struct build_step *step = plan.steps;
	     plan.count && step < plan.steps + plan.count; step++) {
		AUTO(free) char *words = strlist_join(&step->words, "|");

		buf_printf(&out, "%s %s %s%s %s\n", step->instruction->keyword, step->user,
			   step->path, step->into_directory ? "/" : "", words);
	}
	AUTO(free) char *env = strlist_join(&plan.env, "|");

	buf_add_str(&out, env);
	return buf_detach(&out);
}

static void assert_outline(const char *text, const char *expected)
{
	AUTO(free) char *found = outline(text, strlen(text));

	assert_string_equal(found, expected);
}

TEST(steps)
{
	assert_outline("# syntax=x\nfrom a as One\nRUN a \\  \n  # note\n\n  b # c\nFROM one\n"
		       "USER u:u\nWORKDIR /x\nWORKDIR ../y z\nRUN [\"a b\", \"$C\"]\n"
		       "SHELL [\"bash\", \"-ec\"]\nRUN [ -e f ]\n"
		       "COPY --chown=o --link a 'b c' d/\nCOPY [\"a b\", \"/c\"]",
		       "RUN root / /bin/sh|-c|a   b # c\nWORKDIR u /x \nWORKDIR u /y z \n"
		       "RUN u /y z a b|$C\nRUN u /y z bash|-ec|[ -e f ]\n"
		       "COPY o /y z/d/ a|b c\nCOPY  /c a b\n");
}

TEST(variables)
{
	assert_outline("ARG OUTER=o HIDDEN=h\nFROM a\nARG OUTER\nARG GIVEN=no E=\n"
		       "ENV A=1 B=\"$OUTER$HIDDEN \\$x\" C='$A' D=$A\nENV A two  $A\nARG A=lost\n"
		       "ENV F=${E:-d}${E-d}${E:+p}${E+p}${U-${GIVEN}}$ G=a\\ $A",
		       "A=two  1|B=o $x|C=$A|D=|F=dpyes$|G=a two  1");
}

TEST(refusals_name_the_line)
{
	static const char *const cases[][2] = {
		{ "FROM a\n\nCMD [\"x\"]", "f:3: CMD has no meaning" },
		{ "FROM a\nRUN a \\\n b\nADD a b", "f:4: esq has no instruction 'ADD'" },
		{ "FROM a\nCOPY --from=b a b", "f:2: esq cannot honour COPY --from=b" },
		{ "FROM a\nRUN cat <<EOF", "f:2: esq takes no here-documents" },
		{ "FROM a\nFROM b", "f:2: a further FROM" },
		{ "RUN a", "f:1: RUN stands before FROM" },
		{ "# escape=`\nFROM a", "f:1: esq takes no escape" },
		{ "FROM a\nENV A=\"b", "f:2: a \" is not closed" },
		{ "FROM a\nENV A=${B%x}", "f:2: esq cannot read a ${...}" },
		{ "FROM a\nUSER a:b", "f:2: USER takes a user" },
		{ "FROM a\nSHELL bash", "f:2: SHELL takes a list" },
		{ "FROM a\nCOPY a", "f:2: write COPY" },
		{ "ARG A", "has no FROM" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(free) char *found = outline(cases[i][0], strlen(cases[i][0]));

		assert_contains(found, cases[i][1]);
	}
}

static char *repeated(const char *line, size_t count)
{
	AUTO(buf_release) struct buf text = { 0 };

	buf_add_str(&text, "FROM a\nENV A=a\n");
	while (count--)
		buf_add_str(&text, line);
	return outline(text.data, text.len);
}

TEST(limits)
{
	AUTO(free) char *most = repeated("USER a\n", CONTAINERFILE_MAX_INSTRUCTIONS - 2);
	AUTO(free) char *more = repeated("USER a\n", CONTAINERFILE_MAX_INSTRUCTIONS - 1);
	AUTO(free) char *long_one = repeated("ENV A=$A$A\n", 16);
	AUTO(free) char *doubled = repeated("ENV A=$A$A\n", 17);

	assert_string_equal(most, "A=a");
	assert_contains(more, "f:1001: there are more than 1000 instructions");
	assert_int_equal(strlen(long_one), strlen("A=") + 64 * KIB);
	assert_contains(doubled, "f:19: its words take more than 128");
}

TEST(any_word_survives_each_way_of_quoting)
{
	static const char alphabet[] = "ab $'\"\\{}#=\t";

	for (int round = 0; round < 5000; round++) {
		AUTO(buf_release) struct buf word = { 0 };
		AUTO(buf_release) struct buf text = { 0 };
		AUTO(strlist_release) struct strlist words = { 0 };

		for (size_t left = 1 + random_below(12); left; left--) {
			char byte = alphabet[random_below(sizeof(alphabet) - 1)];
			size_t way = random_below(3);

			buf_add_byte(&word, (unsigned char)byte);
			if (way == 0 && byte != '\'')
				buf_printf(&text, "'%c'", byte);
			else if (way == 1)
				buf_printf(&text, "\"%s%c\"", strchr("$\"\\", byte) ? "\\" : "",
					   byte);
			else
				buf_printf(&text, "\\%c", byte);
		}
		assert_true(containerfile_split(text.data, &(struct strlist){ 0 }, &words,
						&(struct err){ 0 }));
		assert_int_equal(words.count, 1);
		assert_string_equal(words.items[0], word.data);
	}
}

TEST(comments_and_line_breaks_change_nothing)
{
	static const char plain[] = "FROM a AS b\nENV A=\"x y\" B=${A:-z}\nRUN a && b\nCOPY $A /c/";
	static const char *const breaks[] = { "\\\n", "\\ \t\n", "\\\n\n", "\\\n  # note \\\n" };
	AUTO(free) char *expected = outline(plain, strlen(plain));

	for (int round = 0; round < 2000; round++) {
		AUTO(buf_release) struct buf text = { 0 };

		for (const char *at = plain; *at; at++) {
			if (*at == ' ' && random_below(2))
				buf_add_str(&text, RANDOM_ITEM(breaks));
			buf_add_byte(&text, (unsigned char)*at);
			if (*at == '\n' && random_below(2))
				buf_add_str(&text, " # note\n\n\t");
		}
		assert_outline(text.data, expected);
		random_mutate(&text);
		free(outline(buf_str(&text), text.len));
	}
}

TEST(ignored_files)
{
	AUTO(build_context_release) struct build_context context = { xstrdup("/p") };

	strlist_add_all(&context.patterns,
			STRINGS(" /.env", " /**/*.log", " /out", "!/out/a/keep"));
	for (const char *const *path = STRINGS("/p/.env", "/p/a.log", "/p/a/b/c.log", "/p/out/x",
					       "/p/out/a/x", "/p/a.log/x");
	     *path; path++)
		assert_true(build_context_ignores(&context, *path, false));
	for (const char *const *path = STRINGS("/p", "/p/a/.env", "/p/a/out", "/p/out/a/keep");
	     *path; path++)
		assert_false(build_context_ignores(&context, *path, false));
	assert_false(build_context_ignores(&context, "/p/out", true));
	assert_true(build_context_ignores(&context, "/p/out/b", true));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(steps),
		cmocka_unit_test(variables),
		cmocka_unit_test(refusals_name_the_line),
		cmocka_unit_test(limits),
		cmocka_unit_test(any_word_survives_each_way_of_quoting),
		cmocka_unit_test(comments_and_line_breaks_change_nothing),
		cmocka_unit_test(ignored_files),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
