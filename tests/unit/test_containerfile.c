#include <string.h>

#include "image/containerfile/context.h"
#include "image/containerfile/plan.h"
#include "image/containerfile/words.h"
#include "mux/pack/modes.h"
#include "mux/pack/patterns.h"
#include "tests/unit/unit.h"
#include "util/text.h"

static const char *target;

static bool describe(struct build_stage *stage, void *out, struct err *err)
{
	if (streq(stage->image, "missing"))
		return err_set(err, ERR_NOT_FOUND, "no such image");
	if (!streq(stage->image, "a"))
		buf_printf(out, "pull %s\n", stage->image);
	if (streq(stage->image, "node")) {
		stage->user = xstrdup("node");
		stage->cwd = xstrdup("/app");
		strlist_add(&stage->env, "V=22");
	}
	return true;
}

static void add_list(struct buf *out, const char *before, const struct strlist *list)
{
	AUTO(free) char *joined = strlist_join(list, "|");

	if (list->count)
		buf_printf(out, "%s%s", before, joined);
}

static void add_step(struct buf *out, const struct build_step *step)
{
	buf_printf(out, "%s %s%s%s", step->instruction->keyword, step->user, *step->user ? " " : "",
		   step->path);
	add_list(out, " ", &step->argv);
	for (size_t i = 0; i < step->input_count; i++) {
		const struct build_input *input = &step->inputs[i];

		if (input->target)
			buf_printf(out, " [%s %s %o]", input->target, input->writable ? "rw" : "ro",
				   (unsigned)input->mode);
		if (input->id)
			buf_printf(out, " id %s", input->id);
		if (input->from)
			buf_printf(out, " from %zu", input->from->index);
		add_list(out, " ", &input->sources);
		add_list(out, " but", &input->excluded);
		add_list(out, " ", &input->documents);
	}
	buf_add_byte(out, '\n');
}

/* A line for each image and step, and one for the last stage's variables, or else the error. */
static char *outline(const char *text, size_t len)
{
	AUTO(containerfile_release) struct containerfile file = { 0 };
	AUTO(build_plan_release) struct build_plan plan = { 0 };
	AUTO(strlist_release) struct strlist given = { 0 };
	AUTO(buf_release) struct buf out = { 0 };
	const struct plan_request request = { &file,    &given, target, arch_find("arm64"),
					      describe, &out };
	struct err err = { 0 };

	strlist_add(&given, "GIVEN=yes");
	if (!containerfile_parse(&file, text, len, "f", &err) ||
	    !build_plan_make(&plan, &request, &err))
		return xstrdup(err.message);
	for (size_t i = 0; i < plan.count; i++)
		for (size_t j = 0; j < plan.stages[i]->count; j++)
			add_step(&out, &plan.stages[i]->steps[j]);
	add_list(&out, "", &plan.stages[plan.count - 1]->env);
	add_list(&out, " without ", &plan.passed_over);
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
		       "USER u:g\nWORKDIR /x\nWORKDIR ../y z\nRUN [\"a b\", \"$C\"]\n"
		       "SHELL [\"bash\", \"-ec\"]\nRUN [ -e f ] \\\\\nCMD\nlabel a='\n"
		       "COPY --chown=\"o\" --link a '../b c' . d/\nCOPY [\"a b\", \"/c\"]\n"
		       "HEALTHCHECK --interval=1s CMD x\nADD --exclude=*.c https://h/x.tar .\n"
		       "COPY --parents a/./b/*.c /x/",
		       "RUN / /bin/sh|-c|a   b # c\nWORKDIR u:g /x/\nWORKDIR u:g /y z/\n"
		       "RUN u:g /y z a b|$C\nRUN u:g /y z bash|-ec|[ -e f ] \\\\\n"
		       "COPY o /y z/d/ /a|/b c|\nCOPY /c /a b\nADD /y z/ https://h/x.tar but /*.c\n"
		       "COPY /x/ /a/./b/*.c\n without CMD|HEALTHCHECK|LABEL");
	assert_outline("#syntax = x\n# Escape = `\nFROM a\nENV A=c:\\d `\n B=`$x", "A=c:\\d|B=$x");
	assert_outline("# A note.\n# escape=`\nFROM a\nENV A=`", "A=`");
}

TEST(stages)
{
	static const char text[] =
		"FROM --platform=$BUILDPLATFORM node AS base-arm64\nARG A=1\nONBUILD RUN early\n"
		"FROM missing AS unused\nRUN never\n"
		"FROM base-$TARGETARCH AS Build\nCOPY $V $A\n"
		"FROM scratch\nCOPY --from=build x /\nCOPY --from=0 y /\nCOPY --from=node z /";

	assert_outline(text,
		       "pull scratch\npull node\nRUN node /app /bin/sh|-c|early\n"
		       "COPY /app/1 /22\nCOPY / from 3 /x\nCOPY / from 2 /y\nCOPY / from 1 /z\n");
	target = "BASE-arm64";
	assert_outline(text, "pull node\nV=22");
	target = "unused";
	assert_outline(text, "f:4: no such image");
	target = "other";
	assert_outline(text, "there is no stage named 'other'");
	target = NULL;
}

TEST(here_documents)
{
	assert_outline(
		"FROM a\nARG A=1\nRUN <<E\n# $A \\\n\nFROM b\nE\n"
		"RUN cat <<-'A' >x && cat << B\n\ta\n\tA\n\tB\nB\n"
		"RUN <<E\n#!/bin/awk\nE\nRUN echo '<<E' $((1 << 4)) a<<b <<<c\n"
		"COPY <<a <<\"b\" /d/\n'$A' \\$A\na\n$A\nb",
		"RUN / /bin/sh|-c|# $A \\\n\nFROM b\n\n"
		"RUN / /bin/sh|-c|cat <<-'A' >x && cat << B\na\nA\n\tB\nB\n"
		"RUN / /bin/sh|-c|/dev/.esq-script [/dev/.esq-script ro 755] script|#!/bin/awk\n\n"
		"RUN / /bin/sh|-c|echo '<<E' $((1 << 4)) a<<b <<<c\n"
		"COPY /d/ a|'1' $A\n|b|$A\n\n");
}

TEST(mounts)
{
	assert_outline("FROM node\nRUN --mount=from=a [\"x\"]",
		       "pull node\nRUN node /app x [/app ro 755] from 1 \nV=22");
	assert_outline("FROM a\nARG D=d\nRUN --mount=type=cache,dst=/s/$D,sharing=locked "
		       "--mount=target=s,rw,src=../x --mount=type=ssh --mount=type=secret,id=k "
		       "--mount=type=secret,id=v,env=V --mount=from=b,target=/t,readonly [\"x\"]",
		       "pull b\nRUN / x id v [/run/secrets/k ro 400] id k [/s rw 755] /x "
		       "[/s/d rw 755] id /s/d [/t ro 755] from 1 \n");
}

TEST(variables)
{
	assert_outline("ARG OUTER=o HIDDEN=h\nFROM a\nARG OUTER\nARG GIVEN=${U?} E=\n"
		       "ENV A=1 B=\"$OUTER$HIDDEN \\$x\" C='$A' D=$A\nENV A two  $A\n"
		       "ENV F=${E:-d}${E-d}${E:+p}${E+p}${U-${GIVEN}}$ G=a\\ $A\n"
		       "ARG A=later H=$A TARGETPLATFORM\nENV I=$H,$TARGETPLATFORM",
		       "A=two  1|B=o $x|C=$A|D=|F=dpyes$|G=a two  1|I=later,linux/arm64");
	assert_outline(
		"FROM a\nARG V=v1.2.3\nENV A=${V#*.},${V##*.},${V%.*},${V%%.*},${V#x},${V:?}\n"
		"ENV B=${V/./-},${V//./},${V/1*/\\/},${U//a/b}",
		"A=2.3,3,v1.2,v1,v1.2.3,v1.2.3|B=v1-2.3,v123,v/,");
}

TEST(refusals_name_the_line)
{
	static const char *const cases[][2] = {
		{ "FROM a\nRUN a \\\n b\nAND a b", "f:4: there is no instruction 'AND'" },
		{ "FROM a\nRUN --device=b a", "f:2: esq has no flag --device for RUN" },
		{ "FROM a\nCOPY --ch=b a b", "f:2: esq has no flag --ch for COPY" },
		{ "FROM a\nCOPY --from b a b", "f:2: write --from=VALUE" },
		{ "FROM a\nRUN cat <<EOF\n EOF", "f:2: its here-document has no end" },
		{ "FROM a\nCOPY <<../a /\n../a", "f:2: '../a' cannot be a file's name" },
		{ "FROM a AS b\nCOPY --from=b a b", "f:2: the stage 'b' does not come before" },
		{ "FROM a\nCOPY --from=7 a b", "f:2: the stage '7' does not come before" },
		{ "FROM a AS b\nCOPY a\nFROM a\nCOPY --from=b a b", "f:2: write COPY" },
		{ "FROM --platform=linux/amd64 a", "f:1: the stage is for linux/amd64" },
		{ "FROM $A", "f:1: the name of its image is empty" },
		{ "RUN a", "f:1: RUN stands before FROM" },
		{ "FROM a\nENV A=\"b", "f:2: a \" is not closed" },
		{ "FROM a\nENV A=${B:1}", "f:2: esq cannot read a ${...}" },
		{ "FROM a\nENV A=${B:?set it}", "f:2: $B: set it" },
		{ "FROM a\nSHELL bash", "f:2: SHELL takes a list" },
		{ "FROM a\nCOPY --chmod=888 a b", "f:2: --chmod takes a mode" },
		{ "FROM a\nCOPY https://a/b c", "f:2: COPY takes no URL" },
		{ "FROM a\nADD --checksum=md5:1 https://a/b c", "f:2: write --checksum=sha256:" },
		{ "FROM a\rRUN b\r", "f:1: its lines end with CR alone" },
		{ "FROM a\nRUN --mount=target=/a/.. a", "f:2: --mount needs a target" },
		{ "FROM a\nRUN --mount=type=ssh,required a", "f:2: a build cannot reach" },
		{ "ARG A", "the Containerfile has no FROM" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO(free) char *found = outline(cases[i][0], strlen(cases[i][0]));

		assert_contains(found, cases[i][1]);
		assert_non_null(skip_prefix(found, cases[i][1]));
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
		assert_true(containerfile_split(text.data,
						(struct scope){ &(struct strlist){ 0 }, '\\' },
						&words, &(struct err){ 0 }));
		assert_int_equal(words.count, 1);
		assert_string_equal(words.items[0], word.data);
	}
}

TEST(comments_and_line_breaks_change_nothing)
{
	static const char plain[] =
		"FROM a AS b\nENV A=\"x y\" B=${A:-z}\nRUN --mount=type=cache,dst=$A a && b\n"
		"FROM c\nCOPY --from=b --chmod=u+x ${B#z} /c/";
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

static char *with_mounts(size_t count)
{
	AUTO(buf_release) struct buf text = { 0 };

	buf_add_str(&text, "FROM a\nRUN ");
	while (count--)
		buf_add_str(&text, "--mount=dst=a ");
	buf_add_str(&text, "x");
	return outline(text.data, text.len);
}

TEST(mounts_of_a_step)
{
	AUTO(free) char *most = with_mounts(64);
	AUTO(free) char *more = with_mounts(65);

	assert_contains(most, "RUN /");
	assert_contains(more, "more than 64 mounts");
}

TEST(patterns_in_long_variables)
{
	AUTO(free) char *usual = xasprintf("FROM a\nARG A=%0500d\nENV B=${A//0/}", 1);
	AUTO(free) char *endless = xasprintf("FROM a\nARG A=%050000d\nENV B=${A//0/}", 1);

	assert_outline(usual, "B=1");
	assert_outline(endless, "f:3: $A is too long to search for a pattern");
}

TEST(any_text_survives_a_quoted_here_document)
{
	static const char *const parts[] = { "\n", "\\", "#",  "$A",  "'",
					     "\"", " ",  "\t", "<<F", "RUN" };

	for (int round = 0; round < 2000; round++) {
		AUTO(buf_release) struct buf body = { 0 };

		for (size_t left = random_below(12); left; left--)
			buf_add_str(&body, RANDOM_ITEM(parts));

		AUTO(free) char *text =
			xasprintf("FROM a\nCOPY <<'E' /f\n%s\nE\nENV A=b", buf_str(&body));
		AUTO(free) char *expected = xasprintf("COPY /f E|%s\n\nA=b", buf_str(&body));

		assert_outline(text, expected);
	}
}

static unsigned changed(const char *text, bool is_directory, unsigned mode)
{
	assert_true(mode_change(text, is_directory, &mode));
	return mode;
}

TEST(modes)
{
	assert_int_equal(changed("+x", false, 0644), 0755);
	assert_int_equal(changed("u=rwX,go=rX", false, 0600), 0644);
	assert_int_equal(changed("u=rwX,go=rX", true, 0600), 0755);
	assert_int_equal(changed("g=u,o-r+t,u+s", false, 0704), 05770);
	for (const char *const *bad = STRINGS("", "u", "u+q", "u+x,", "10000", "8"); *bad; bad++)
		assert_false(mode_change(*bad, false, &(unsigned){ 0 }));
	for (int round = 0; round < 2000; round++) {
		unsigned mode = (unsigned)random_below(01000), old = (unsigned)random_below(010000);
		AUTO(free) char *octal = xasprintf("%o", mode);
		AUTO(buf_release) struct buf symbolic = { 0 };

		buf_add_str(&symbolic, "a=");
		for (unsigned bit = 0; bit < 9; bit++)
			buf_printf(&symbolic, ",%c%c%c", "ogu"[bit / 3], "-+"[mode >> bit & 1],
				   "xwr"[bit % 3]);
		assert_int_equal(changed(octal, false, old), mode);
		assert_int_equal(changed(symbolic.data, false, old), mode);
	}
}

TEST(ignored_files)
{
	AUTO(strlist_release) struct strlist patterns = { 0 };

	for (const char *const *line =
		     STRINGS(".env ", "# a", "**/*.log", "./out/", "! out/a/keep");
	     *line; line++)
		ignore_line_add(&patterns, *line);
	for (const char *const *path =
		     STRINGS("/.env", "/a.log", "/a/b/c.log", "/out/x", "/out/a/x", "/a.log/x");
	     *path; path++)
		assert_int_equal(patterns_judge(&patterns, *path), VERDICT_OUT);
	for (const char *const *path = STRINGS("", "/a/.env", "/a/out", "/out/a/keep", "/# a");
	     *path; path++)
		assert_int_equal(patterns_judge(&patterns, *path), VERDICT_IN);
	assert_int_equal(patterns_judge(&patterns, "/out"), VERDICT_ONLY_BELOW);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(steps),
		cmocka_unit_test(stages),
		cmocka_unit_test(here_documents),
		cmocka_unit_test(mounts),
		cmocka_unit_test(variables),
		cmocka_unit_test(refusals_name_the_line),
		cmocka_unit_test(limits),
		cmocka_unit_test(any_word_survives_each_way_of_quoting),
		cmocka_unit_test(comments_and_line_breaks_change_nothing),
		cmocka_unit_test(mounts_of_a_step),
		cmocka_unit_test(patterns_in_long_variables),
		cmocka_unit_test(any_text_survives_a_quoted_here_document),
		cmocka_unit_test(modes),
		cmocka_unit_test(ignored_files),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
