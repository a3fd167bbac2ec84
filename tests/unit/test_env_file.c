/* The text of an --env-file. */
#include "tests/unit/unit.h"

#include "tests/unit/env_file_rules.h"

TEST(each_variable_comes_once_and_a_guest_s_has_a_value)
{
	static const char *const lines[] = { "A=1\n", " A\n", "AB='x' #y\n", "# c\n", "\n", "B=" };
	size_t taken = 0;

	for (int round = 0; round < 5000; round++) {
		AUTO(buf_release) struct buf text = { 0 };

		for (size_t left = 1 + random_below(6); left; left--)
			buf_add_str(&text, RANDOM_ITEM(lines));
		if (random_below(2))
			random_mutate(&text);
		taken += check_env_file(buf_str(&text), text.len, random_below(2));
	}
	assert_in_range(taken, 500, 4500);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_variable_comes_once_and_a_guest_s_has_a_value),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
