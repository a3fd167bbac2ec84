/* Taking kernel modules from an initrd that is not trusted. */
#include "tests/unit/unit.h"

#include "tests/unit/initrd_rules.h"

#define DEPENDENCIES "lib/b.ko: c.ko.gz a.ko\na.ko: lib/b.ko absent.ko\n"

static struct err err;

static bool holds(const struct buf *initramfs, const char *name)
{
	return memmem(buf_str(initramfs), initramfs->len, name, strlen(name));
}

TEST(modules_load_after_what_they_need_even_in_a_circle)
{
	AUTO(buf_release) struct buf initrd = { 0 };
	AUTO(buf_release) struct buf result = { 0 };

	make_initrd(&initrd, DEPENDENCIES, strlen(DEPENDENCIES));
	assert_true(check_any_initrd(&initrd, &result, &err));
	assert_true(holds(&result, "modules/00-c.ko") && holds(&result, "modules/01-b.ko") &&
		    holds(&result, "modules/02-a.ko"));
}

TEST(a_mutated_initrd_is_refused_or_read)
{
	int passed = 0;

	for (int round = 0; round < 500; round++) {
		AUTO(buf_release) struct buf dependencies = { 0 };
		AUTO(buf_release) struct buf initrd = { 0 };
		AUTO(buf_release) struct buf result = { 0 };

		buf_add_str(&dependencies, DEPENDENCIES);
		random_mutate(&dependencies);
		make_initrd(&initrd, buf_str(&dependencies), dependencies.len);
		assert_true(check_any_initrd(&initrd, &result, &err) && holds(&result, "-a.ko"));
		random_mutate(&initrd);
		passed += check_any_initrd(&initrd, NULL, &err);
	}
	assert_in_range(passed, 1, 499);
}

TEST(an_initrd_is_no_bomb)
{
	AUTO(buf_release) struct buf initrd = { 0 };

	cpio_add_header(&initrd, "large", (size_t)2 * GIB);
	assert_false(check_any_initrd(&initrd, NULL, &err));
	assert_contains(err.message, "unpacks to more than 2");

	buf_truncate(&initrd, 0);
	for (int count = 0; count < 50000; count++)
		cpio_add_header(&initrd, "m.ko", 0);
	cpio_add_header(&initrd, CPIO_END, 0);
	assert_true(check_any_initrd(&initrd, NULL, &err));
	cpio_add_header(&initrd, "m.ko", 0);
	assert_false(check_any_initrd(&initrd, NULL, &err));
	assert_contains(err.message, "more than 50000 modules");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		test_in_temp_dir(modules_load_after_what_they_need_even_in_a_circle),
		test_in_temp_dir(a_mutated_initrd_is_refused_or_read),
		test_in_temp_dir(an_initrd_is_no_bomb),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
