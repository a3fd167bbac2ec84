#include "tests/unit/unit.h"

#include "util/strlist.h"
#include "util/text.h"

TEST(a_buffer_agrees_with_a_plain_array)
{
	static char model[64 * KIB];
	AUTO(buf_release) struct buf buf = { 0 };
	size_t len = 0;

	for (int step = 0; step < 20000; step++) {
		size_t more = random_below(MIN(300, sizeof(model) - len));
		size_t part = random_below(len + 1);

		random_fill(model + len, more);
		switch (random_below(6)) {
		case 0:
			buf_consume(&buf, part);
			memmove(model, model + part, len -= part);
			break;
		case 1:
			buf_truncate(&buf, len = part);
			break;
		case 2:
			memcpy(buf_reserve(&buf, more + part), model + len, more);
			buf_commit(&buf, more);
			len += more;
			break;
		default:
			buf_add(&buf, model + len, more);
			len += more;
		}
		assert_int_equal(buf.len, len);
		assert_memory_equal(buf_str(&buf), model, len);
		assert_int_equal(buf_str(&buf)[len], '\0');
	}
}

TEST(a_queue_takes_memory_in_proportion_to_its_content)
{
	AUTO(buf_release) struct buf queue = { 0 };
	const char item[100] = "";

	for (int i = 0; i < 100000; i++) {
		buf_add(&queue, item, sizeof(item));
		if (queue.len > 10000)
			buf_consume(&queue, sizeof(item));
	}
	assert_in_range(queue.consumed + queue.capacity, 10000, 40000);
}

TEST(detaching_gives_what_is_left)
{
	struct buf buf = { 0 };
	AUTO(free) char *unused = buf_detach(&buf);

	buf_printf(&buf, "%s-%d", "gone", 42);
	buf_consume(&buf, 5);

	AUTO(free) char *left = buf_detach(&buf);

	assert_string_equal(unused, "");
	assert_string_equal(left, "42");
	assert_null(buf.data);
}

TEST(a_list_sorts_and_holds_an_environment)
{
	AUTO(strlist_release) struct strlist list = { 0 };

	assert_null(strlist_vector(&list)[0]);
	strlist_add_all(&list, STRINGS("B=1", "AB=2", "B=1", "C=3"));
	strlist_sort_unique(&list);
	strlist_put_env(&list, "A=x=y");
	strlist_put_env(&list, "B=");
	strlist_remove(&list, 2);

	AUTO(free) char *joined = strlist_join(&list, " ");

	assert_string_equal(joined, "AB=2 B= A=x=y");
	assert_string_equal(strlist_get_env(&list, "A"), "x=y");
	assert_null(strlist_get_env(&list, "C"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_buffer_agrees_with_a_plain_array),
		cmocka_unit_test(a_queue_takes_memory_in_proportion_to_its_content),
		cmocka_unit_test(detaching_gives_what_is_left),
		cmocka_unit_test(a_list_sorts_and_holds_an_environment),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
