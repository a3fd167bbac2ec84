#include "tests/unit/unit.h"

#include "cmd/cli/command.h"
#include "util/strlist.h"
#include "util/text.h"

static const struct opt run_options[] = {
	{ "tty", 't', NULL, "" },
	{ "quiet", 'q', NULL, "" },
	{ "env", 'e', "KEY", "" },
	{ "cpus", 0, "N", "" },
	{ 0 },
};
static const struct command run = {
	.name = "run",
	.max_operands = 3,
	.takes_rest = true,
	.options = run_options,
};
static const struct command rm = {
	.name = "rm",
	.alias = "remove",
	.operands = "NAME",
	.min_operands = 1,
	.max_operands = 1,
};
static const struct command image = {
	.name = "image",
	.subcommands = (const struct command *const[]){ &rm, NULL },
};
static const struct command root = {
	.name = "esq",
	.subcommands = (const struct command *const[]){ &run, &image, NULL },
};

static void assert_parsed(const char *const *words, const char *expected)
{
	AUTO(args_release) struct args args = { 0 };
	AUTO(buf_release) struct buf text = { 0 };
	struct err err;

	if (!args_parse(&args, &root, words, &err))
		fail_msg("%s", err.message);
	buf_add_str(&text, args.path);
	for (size_t i = 0; i < args.given_count; i++)
		buf_printf(&text, " %s(%s)", args.given[i].opt->name,
			   args.given[i].value ? args.given[i].value : "on");
	for (const char **operand = args.operands; *operand; operand++)
		buf_printf(&text, " <%s>", *operand);
	for (const char *const *word = args.rest; word && *word; word++)
		buf_printf(&text, " [%s]", *word);
	assert_string_equal(text.data, expected);
}

static void assert_refused(const char *const *words, const char *message, const char *hint)
{
	AUTO(args_release) struct args args = { 0 };
	struct err err;

	assert_false(args_parse(&args, &root, words, &err));
	assert_int_equal(err.kind, ERR_USAGE);
	assert_string_equal(err.message, message);
	assert_contains(err.hint, hint);
}

TEST(every_spelling)
{
	assert_parsed(STRINGS("--debug", "run", "a", "-tqeA=1", "-", "--cpus=", "--", "--", "-t"),
		      "esq run debug(on) tty(on) quiet(on) env(A=1) cpus() <a> <-> [--] [-t]");
	assert_parsed(STRINGS("run", "-te", "-q", "-e=B"), "esq run tty(on) env(-q) env(B)");
	assert_parsed(STRINGS("image", "remove", "--", "-x"), "esq image rm <-x>");
	assert_parsed(STRINGS("image", "-h", "rm"), "esq image rm help(on)");
}

TEST(repeated_options_keep_every_value)
{
	AUTO(args_release) struct args args = { 0 };
	struct err err;

	assert_true(
		args_parse(&args, &root, STRINGS("run", "-ecpus", "-t", "--cpus=2", "-eB"), &err));

	const char *const *values = args_values(&args, "env");

	assert_string_equal(values[0], "cpus");
	assert_string_equal(values[1], "B");
	assert_null(values[2]);
	assert_string_equal(args_values(&args, "cpus")[0], "2");
	assert_null(args_values(&args, "quiet")[0]);
}

TEST(mistakes)
{
	assert_refused(STRINGS("imgae"), "unknown command 'imgae'", "`esq image`?");
	assert_refused(STRINGS("image", "remvoe"), "unknown command 'remvoe'",
		       "see `esq image --help`");
	assert_refused(STRINGS("run", "--cpu=2"), "unknown option '--cpu'", "--cpus?");
	assert_refused(STRINGS("run", "-env", "A"), "unknown option '-env'", "--env?");
	assert_refused(STRINGS("run", "ls", "-la"), "unknown option '-la'", "go after `--`");
	assert_refused(STRINGS("run", "--env", "--", "ls"), "--env needs a value", "--env KEY");
	assert_refused(STRINGS("run", "-e"), "--env needs a value", "--env KEY");
	assert_refused(STRINGS("run", "--tty=no"), "--tty takes no value", "`esq run --help`");
	assert_refused(STRINGS("image", "rm"), "too few arguments", "usage: esq image rm NAME");
	assert_refused(STRINGS("image", "rm", "a", "b"), "unexpected argument 'b'", "--help");
}

TEST(the_last_value_wins_and_numbers_are_checked)
{
	AUTO(args_release) struct args args = { 0 };
	uint64_t number = 7;
	struct err err;

	assert_true(args_parse(&args, &root, STRINGS("run", "--cpus=1", "--cpus=9"), &err));
	assert_null(args.rest);
	assert_null(args_operand(&args, 0));
	assert_true(args_uint(&args, "env", 0, 1, &number, &err) && number == 7);
	assert_true(args_uint(&args, "cpus", 1, 9, &number, &err) && number == 9);
	assert_false(args_uint(&args, "cpus", 1, 8, &number, &err));
	assert_string_equal(err.hint, "give a whole number from 1 to 8");
}

static void add_random_option(struct strlist *words, struct buf *expected)
{
	static const char *const values[] = { "1", "a b", "-t", "--tty", "x=y=", "\xc3\xa9", "-" };
	const struct opt *opt = &run_options[random_below(ARRAY_SIZE(run_options) - 1)];
	const char *value = opt->value ? RANDOM_ITEM(values) : NULL;
	const char *attached = value && random_below(2) ? value : "";

	if (opt->letter && random_below(2))
		strlist_printf(words, "-%c%s", opt->letter, attached);
	else
		strlist_printf(words, "--%s%s%s", opt->name, *attached ? "=" : "", attached);
	if (value && !*attached)
		strlist_add(words, value);
	buf_printf(expected, " %s(%s)", opt->name, value ? value : "on");
}

TEST(options_mean_the_same_in_any_spelling_and_place)
{
	for (int round = 0; round < 5000; round++) {
		AUTO(strlist_release) struct strlist words = { 0 };
		AUTO(buf_release) struct buf expected = { 0 };

		strlist_add(&words, "run");
		buf_add_str(&expected, "esq run");
		for (int operand = 0; operand < 3; operand++) {
			while (random_below(3))
				add_random_option(&words, &expected);
			strlist_printf(&words, "%d", operand);
		}
		buf_add_str(&expected, " <0> <1> <2>");
		assert_parsed(strlist_vector(&words), expected.data);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_spelling),
		cmocka_unit_test(repeated_options_keep_every_value),
		cmocka_unit_test(mistakes),
		cmocka_unit_test(the_last_value_wins_and_numbers_are_checked),
		cmocka_unit_test(options_mean_the_same_in_any_spelling_and_place),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
