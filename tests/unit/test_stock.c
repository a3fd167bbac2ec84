#include "util/stock.h"

#include <poll.h>
#include <stdatomic.h>

#include "tests/unit/unit.h"
#include "util/clock.h"
#include "util/files.h"

static atomic_int made, alive;

static void *make(const void *recipe)
{
	if (!*(const char *)recipe)
		return NULL;
	made++;
	alive++;
	return xstrdup(recipe);
}

static void drop(void *item)
{
	free(item);
	alive--;
}

static const struct stock_maker maker = { make, drop, free, .shelves = 2 };

static void await_count(const atomic_int *count, int wanted)
{
	for (int64_t deadline = now_ms() + 20000; *count != wanted && ms_until(deadline);)
		poll(NULL, 0, 5);
	assert_int_equal(*count, wanted);
}

static void expect_item(struct stock *stock, const char *key, const char *wanted)
{
	char *item = stock_take(stock, key, true);

	assert_string_equal(item ? item : "none", wanted);
	if (item)
		drop(item);
}

TEST(a_shelf_is_refilled_and_the_oldest_makes_room)
{
	struct stock *stock = stock_new(&maker);

	made = 0;
	stock_want(stock, "a", "/", STOCK_SHELF_MAX + 1, xstrdup("first"));
	await_count(&made, STOCK_SHELF_MAX);
	expect_item(stock, "a", "first");
	expect_item(stock, "b", "none");
	await_count(&made, STOCK_SHELF_MAX + 1);
	stock_want(stock, "b", "/", 1, xstrdup("second"));
	stock_want(stock, "c", "/", 1, xstrdup("third"));
	await_count(&made, STOCK_SHELF_MAX + 3);
	await_count(&alive, 2);
	expect_item(stock, "a", "none");
	expect_item(stock, "b", "second");
	stock_free(stock);
	assert_int_equal(alive, 0);
}

TEST(nothing_is_given_once_its_source_is_replaced)
{
	struct stock *stock = stock_new(&maker);
	struct err err;

	assert_true(make_dirs("source", &err));
	stock_want(stock, "a", "source", 1, xstrdup("old"));
	await_count(&alive, 1);
	assert_true(remove_tree("source", &err) && make_dirs("source", &err));
	expect_item(stock, "a", "none");
	await_count(&alive, 0);
	stock_want(stock, "a", "source", 1, xstrdup("new"));
	stock_want(stock, "fails", "source", 1, xstrdup(""));
	await_count(&alive, 1);
	expect_item(stock, "a", "new");
	expect_item(stock, "fails", "none");
	stock_free(stock);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_shelf_is_refilled_and_the_oldest_makes_room),
		test_in_temp_dir(nothing_is_given_once_its_source_is_replaced),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
