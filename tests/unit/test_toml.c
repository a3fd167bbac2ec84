/* tests/e2e/config/test_toml.py compares the reader with Python's. */
#include "tests/unit/unit.h"

#include "util/text.h"
#include "util/toml.h"

TEST(any_quoted_text_reads_back_as_a_key_and_as_a_value)
{
	for (int round = 0; round < 5000; round++) {
		AUTO(buf_release) struct buf text = { 0 };
		AUTO(buf_release) struct buf line = { 0 };
		struct err err;

		for (size_t left = random_below(12); left; left--)
			utf8_add_code_point(&text, 1 + random_below(left % 2 ? 127 : 0xd000));
		toml_add_quoted(&line, buf_str(&text));
		buf_add_byte(&line, '=');
		toml_add_quoted(&line, buf_str(&text));

		AUTO(toml_free) struct toml *root = toml_parse(line.data, line.len, "file", &err);

		assert_non_null(root);
		assert_string_equal(toml_get(root, buf_str(&text))->text, buf_str(&text));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_quoted_text_reads_back_as_a_key_and_as_a_value),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
