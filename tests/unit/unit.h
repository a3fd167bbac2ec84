/* What every unit test includes: cmocka, seeded random numbers and a temporary directory. */
#ifndef ESQ_TESTS_UNIT_H
#define ESQ_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "util/buf.h"
#include "util/err.h"

/* `TEST(name) { ... }` defines a test, for cmocka_unit_test(name) to list. */
#define TEST(name) static void name(__attribute__((unused)) void **state)

void assert_contains(const char *text, const char *part);

/* The same numbers in every run, unless ESQ_TEST_SEED names another series. One thread only. */
uint64_t random_u64(void);
size_t random_below(size_t limit);
void random_fill(void *data, size_t len);
#define RANDOM_ITEM(array) ((array)[random_below(ARRAY_SIZE(array))])

/* Changes, inserts or removes a few bytes. */
void random_mutate(struct buf *data);

/* A test listed with this runs in an empty current directory, which is removed afterwards. */
#define test_in_temp_dir(name) cmocka_unit_test_setup_teardown(name, temp_dir_enter, temp_dir_leave)
int temp_dir_enter(void **state);
int temp_dir_leave(void **state);

#endif
