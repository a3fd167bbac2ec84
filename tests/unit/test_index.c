#include "tests/unit/unit.h"

#include "image/fetch/download.h"
#include "image/fetch/index.h"
#include "util/text.h"

#define HASH "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

static const char *const pages[][2] = {
	{ "<a href=\"../a+1.whl#sha256=" HASH "\">x</a>", "../a+1.whl#sha256=" HASH },
	{ "<A data-x='>' HREF = 'a%2B1.whl?b=1&amp;c=&#50;'>", "a%2B1.whl?b=1&c=2" },
	{ "<!-- <a href=/old/a+1.whl> --><a href=xa+1.whl><a\nhref=/a+1.whl>", "/a+1.whl" },
	{ "\xef\xbb\xbf {\"files\":[{\"filename\":\"a+1.whl\",\"url\":\"u\","
	  "\"hashes\":{\"sha256\":\"" HASH "\"}}]}",
	  "u#sha256=" HASH },
	{ "<a href=a+1.whl.metadata>a+1.whl</a>", NULL },
	{ "{\"files\":7}", NULL },
};

TEST(the_link_is_found_in_html_and_json)
{
	for (size_t i = 0; i < ARRAY_SIZE(pages); i++) {
		AUTO(free) char *link =
			index_page_link(pages[i][0], strlen(pages[i][0]), "a+1.whl");

		assert_string_equal(link ? link : "none", pages[i][1] ? pages[i][1] : "none");
	}
	assert_string_equal(index_link_sha256(pages[0][1]), HASH);
	assert_null(index_link_sha256("a.whl#sha256=" HASH "0"));
	assert_null(index_link_sha256("a.whl#md5=" HASH));
}

TEST(a_damaged_page_gives_no_link_to_another_file)
{
	for (int round = 0; round < 5000; round++) {
		AUTO(buf_release) struct buf page = { 0 };

		buf_add_str(&page, "<a href='/x/b.whl#y'>b.whl</a><a href=/x/a.whl>");
		random_mutate(&page);

		AUTO(free) char *link = index_page_link(buf_str(&page), page.len, "b.whl");

		assert_true(!link || strstr(link, "b.whl") || strchr(link, '%'));
	}
}

TEST(a_login_goes_only_to_its_own_origin)
{
	struct err err;
	AUTO(free) char *same = url_resolve("https://me:pw@a.test/x/", "https://a.test/y", &err);
	AUTO(free) char *other = url_resolve("https://me:pw@a.test/x/", "https://b.test/y", &err);
	AUTO(free) char *shown = url_without_secrets("https://me:p@w@a.test/x?token=1");

	assert_string_equal(same, "https://me:pw@a.test/y");
	assert_string_equal(other, "https://b.test/y");
	assert_string_equal(shown, "https://a.test/x");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_link_is_found_in_html_and_json),
		cmocka_unit_test(a_damaged_page_gives_no_link_to_another_file),
		cmocka_unit_test(a_login_goes_only_to_its_own_origin),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
