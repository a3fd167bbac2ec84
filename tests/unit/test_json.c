#include "tests/unit/unit.h"

#include "util/files.h"
#include "util/json.h"
#include "util/text.h"

static cJSON *parse(const char *text)
{
	struct err err;
	cJSON *value = json_parse(text, strlen(text), &err);

	if (!value)
		fail_msg("%s: %s", text, err.message);
	return value;
}

static void assert_prints(const cJSON *value, const char *expected)
{
	AUTO(buf_release) struct buf text = { 0 };

	json_print(&text, value);
	assert_string_equal(text.data, expected);
}

static void assert_refused(const char *text, size_t len, const char *message)
{
	struct err err;

	assert_null(json_parse(text, len, &err));
	assert_int_equal(err.kind, ERR_INVALID);
	assert_contains(err.message, message);
}

TEST(what_cjson_alone_would_accept_is_refused_with_its_place)
{
	static const char *const cases[][2] = {
		{ "", "line 1, column 1: the text ends too early" },
		{ "{\"a\": [1", "column 9: the text ends too early" },
		{ "{} x", "column 4: more text" },
		{ "[1,]", "column 4: expected a value" },
		{ "{\"a\":1,}", "column 8: expected a key" },
		{ "{\"a\" 1}", "column 6: expected ':'" },
		{ "[01]", "a bad number" },
		{ "[1.]", "a bad number" },
		{ "[-]", "a bad number" },
		{ "[1e999]", "column 2: a number that is too large" },
		{ "[\"\xc3\xa9\", NaN]", "column 7: expected a value" },
		{ "\"a\nb\"", "column 3: a line break" },
		{ "\"C:\\Users\"", "column 4: a bad escape" },
		{ "\"\\uZZZZ\"", "column 2: a bad escape" },
		{ "\"\\ud800\"", "column 2: half of a surrogate" },
		{ "\"\\ud800\\u0041\"", "half of a surrogate" },
		{ "\"\\udc00\\udc00\"", "half of a surrogate" },
		{ "\"\xc0\x80\"", "column 2: the text is not UTF-8" },
		{ "\xef\xbb\xbf{}", "column 1: expected a value" },
		{ "\f1", "column 1: expected a value" },
		{ "{\"a\":{\"b\":1},\r\n  \"\\u0061\":2}", "line 2, column 3: a duplicate key" },
		{ "[\"\\u0000\",{\"k\":1,\"z\":1,\"k\":1}]", "column 24: a duplicate key" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_refused(cases[i][0], strlen(cases[i][0]), cases[i][1]);
	assert_refused("1\0", 2, "more text");
	assert_refused("\"\0\"", 3, "control character");
}

TEST(depth_and_size_have_exact_limits)
{
	AUTO(buf_release) struct buf deep = { 0 };
	AUTO(buf_release) struct buf wide = { 0 };

	for (int i = 0; i < 2 * (JSON_MAX_DEPTH + 1); i++)
		buf_add_byte(&deep, i <= JSON_MAX_DEPTH ? '[' : ']');
	assert_refused(deep.data, deep.len, "column 65: nested too deeply");
	buf_truncate(&deep, deep.len - 1);
	cJSON_Delete(parse(deep.data + 1));

	for (int i = 0; i < JSON_MAX_VALUES; i++)
		buf_add_str(&wide, i ? ",\"\"" : "[\"\"");
	assert_refused(wide.data, wide.len, "too many values");
}

TEST(a_nul_is_data_but_never_part_of_a_c_string)
{
	static const char text[] = "{\"a\\u0000b\":\"x\\u0000\\\\u0000\",\"a\":\"\\ud83d\\ude00\"}";
	AUTO(cJSON_Delete) cJSON *value = parse(text);
	AUTO(buf_release) struct buf bytes = { 0 };

	assert_string_equal(json_string(json_get(value, "a")), "\xf0\x9f\x98\x80");
	assert_null(json_string(value->child));
	assert_true(json_bytes(value->child, &bytes));
	assert_int_equal(bytes.len, 8);
	assert_memory_equal(bytes.data, "x\0\\u0000", 8);
	assert_prints(value, "{\"a\\u0000b\":\"x\\u0000\\\\u0000\",\"a\":\"\xf0\x9f\x98\x80\"}");
}

TEST(readers_check_types_ranges_and_case)
{
	AUTO(cJSON_Delete) cJSON *value = parse("{\"a\":5e0,\"b\":1.5,\"c\":9007199254740993}");
	int64_t number;

	assert_true(json_int(json_get(value, "a"), 5, 5, &number) && number == 5);
	assert_false(json_int(json_get(value, "a"), 0, 4, &number));
	assert_false(json_int(json_get(value, "b"), 0, 9, &number));
	assert_false(json_int(json_get(value, "c"), 0, INT64_MAX, &number));
	assert_null(json_string(json_get(json_get(value, "A"), "x")));
	assert_string_equal(json_unknown_key(value, STRINGS("c", "a")), "b");
	assert_null(json_unknown_key(value, STRINGS("a", "b", "c")));
}

TEST(builders_keep_every_digit_and_mend_text)
{
	AUTO(cJSON_Delete) cJSON *value = cJSON_CreateArray();

	json_add_int(value, NULL, JSON_MAX_INT);
	json_add_int(value, NULL, INT64_MIN);
	json_add(value, NULL, cJSON_CreateNumber(0.1));
	json_add_bytes(value, NULL, "\xc0\x80\0\033\n", 5);
	json_add_string(json_add_object(value, NULL), "\xff", NULL);
	assert_prints(value,
		      "[9007199254740991,-9223372036854775808,0.1,"
		      "\"\xef\xbf\xbd\xef\xbf\xbd\\u0000\\u001b\\n\",{\"\xef\xbf\xbd\":null}]");
}

static void add_random_value(cJSON *parent, const char *key, int depth)
{
	size_t kind = random_below(depth < 4 ? 7 : 5);
	char bytes[8];

	random_fill(bytes, sizeof(bytes));
	if (kind == 0)
		json_add_bool(parent, key, random_below(2));
	else if (kind == 1)
		json_add_null(parent, key);
	else if (kind == 2)
		json_add_int(parent, key, (int64_t)random_u64() >> (11 + random_below(53)));
	else if (kind == 3)
		json_add(parent, key, cJSON_CreateNumber((double)random_u64() / 3e15));
	else if (kind == 4)
		json_add_bytes(parent, key, bytes, random_below(sizeof(bytes)));
	if (kind < 5)
		return;

	cJSON *child = kind == 5 ? json_add_array(parent, key) : json_add_object(parent, key);

	for (size_t i = random_below(5); i > 0; i--)
		add_random_value(child, kind == 5 ? NULL : &"\"k\xc3\xa9"[i - 1], depth + 1);
}

TEST(random_values_survive_printing_and_damaged_ones_fail_cleanly)
{
	for (int i = 0; i < 5000; i++) {
		AUTO(cJSON_Delete) cJSON *built = cJSON_CreateArray();
		AUTO(buf_release) struct buf line = { 0 };
		AUTO(buf_release) struct buf indented = { 0 };
		struct err err;

		add_random_value(built, NULL, 0);
		json_print(&line, built);
		json_print_indented(&indented, built);

		AUTO(cJSON_Delete) cJSON *parsed = parse(indented.data);

		assert_true(cJSON_Compare(built, parsed, true));
		assert_prints(parsed, line.data);
		random_mutate(&line);

		/* Any other kind would mean that cJSON refused what the scan passed. */
		AUTO(cJSON_Delete) cJSON *damaged = json_parse(line.data, line.len, &err);

		assert_true(damaged || err.kind == ERR_INVALID);
	}
}

TEST(files_are_indented_and_errors_name_them)
{
	AUTO(cJSON_Delete) cJSON *value = parse("{\"a\":[1,{}]}");
	AUTO(buf_release) struct buf text = { 0 };
	struct err err;

	assert_true(json_write_file("f", value, &err) && read_file("f", KIB, &text, &err));
	assert_string_equal(text.data, "{\n  \"a\": [\n    1,\n    {}\n  ]\n}\n");
	assert_true(write_file_atomic("f", "\xef\xbb\xbf[\r\nsecret]", 13, 0600, &err));
	assert_null(json_read_file("f", KIB, &err));
	assert_string_equal(err.message,
			    "cannot read f: invalid JSON at line 2, column 1: expected a value");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_cjson_alone_would_accept_is_refused_with_its_place),
		cmocka_unit_test(depth_and_size_have_exact_limits),
		cmocka_unit_test(a_nul_is_data_but_never_part_of_a_c_string),
		cmocka_unit_test(readers_check_types_ranges_and_case),
		cmocka_unit_test(builders_keep_every_digit_and_mend_text),
		cmocka_unit_test(random_values_survive_printing_and_damaged_ones_fail_cleanly),
		test_in_temp_dir(files_are_indented_and_errors_name_them),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
