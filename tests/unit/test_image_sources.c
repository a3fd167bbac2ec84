/* The readers of container references, registries' challenges and Debian's indexes. */
#include "tests/unit/unit.h"

#include "image/debian/index.h"
#include "image/oci/oci.h"
#include "image/oci/reference.h"
#include "util/text.h"

#define HASH "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define FILE_FIELDS "Filename: pool/x.deb\nSize: 1\nSHA256: " HASH "\n\n"

static const char *const references[][2] = {
	{ "debian:13", "docker.io library/debian 13" },
	{ "docker://debian", "docker.io library/debian latest" },
	{ "index.docker.io/me/app", "docker.io me/app latest" },
	{ "me/app:V_1.0-rc", "docker.io me/app V_1.0-rc" },
	{ "ghcr.io/a/b/c", "ghcr.io a/b/c latest" },
	{ "localhost/app", "localhost app latest" },
	{ "host:5000/app:1@sha256:" HASH, "host:5000 app sha256:" HASH },
	{ "debian" },
	{ "saves/built" },
	{ "./a:1" },
	{ "/a:1" },
	{ "../a.b/c" },
	{ "a.io/../b" },
	{ "a.io/b//c" },
	{ "a.io/b?c" },
	{ "App:1" },
	{ "app:" },
	{ "app:1/2/" },
	{ "alpine@0.9.12" },
	{ "me@a.io/b" },
};

TEST(references_are_read_as_docker_reads_them_but_bare_names_are_not)
{
	for (size_t i = 0; i < ARRAY_SIZE(references); i++) {
		struct oci_reference r;
		AUTO(free) char *read =
			oci_reference_parse(references[i][0], &r)
				? xasprintf("%s %s %s", r.registry, r.repository, r.version)
				: xstrdup("no");

		assert_string_equal(read, references[i][1] ? references[i][1] : "no");
	}
}

TEST(no_reference_can_change_the_shape_of_an_address)
{
	for (int round = 0; round < 20000; round++) {
		AUTO(buf_release) struct buf text = { 0 };
		struct oci_reference r;

		buf_add_str(&text, RANDOM_ITEM(references)[0]);
		random_mutate(&text);
		if (!oci_reference_parse(buf_str(&text), &r))
			continue;
		assert_null(strpbrk(r.registry, "/@?#% \r\n"));
		assert_null(strpbrk(r.repository, ":@?#%& \r\n"));
		assert_null(strstr(r.repository, "/."));
		assert_null(strpbrk(r.version, "/@?#% \r\n"));
	}
}

TEST(a_challenge_gives_back_any_quoted_value)
{
	for (int round = 0; round < 2000; round++) {
		AUTO(buf_release) struct buf value = { 0 };
		AUTO(buf_release) struct buf challenge = { 0 };

		buf_add_str(&challenge, "Bearer error=x, scope=\"a,realm=b\",Realm=\"");
		for (size_t left = random_below(10); left--;) {
			char c = "a\"\\, ="[random_below(6)];

			buf_add_byte(&value, (unsigned char)c);
			buf_printf(&challenge, "%s%c", strchr("\"\\", c) ? "\\" : "", c);
		}
		buf_add_str(&challenge, "\",service=s");

		AUTO(free) char *realm = oci_challenge_value(challenge.data, "realm");
		AUTO(free) char *service = oci_challenge_value(challenge.data, "service");

		assert_string_equal(realm, buf_str(&value));
		assert_string_equal(service, "s");
		assert_null(oci_challenge_value(challenge.data, "real"));
	}
}

static const char packages[] =
	"Package: apt\nDepends: passwd | adduser, libc6:any (>= 2)\n" FILE_FIELDS
	"Package: adduser\n" FILE_FIELDS
	"Package: base-files\nEssential: yes\nPre-Depends: awk\n" FILE_FIELDS
	"Package: bash\nEssential: yes\nDepends: libc6, other | apt\n" FILE_FIELDS
	"Package: gawk\nProvides: awk\n" FILE_FIELDS "Package: libc6-dev\n" FILE_FIELDS
	"Package: libc6\nDescription: x\n Depends: gawk\n" FILE_FIELDS
	"Package: mawk\nPriority: required\nProvides: x, awk (= 1)\n" FILE_FIELDS
	"Package: passwd\nDepends: apt\n" FILE_FIELDS;

TEST(the_base_system_is_the_essentials_and_what_they_need)
{
	AUTO(free) char *text = xstrdup(packages);
	AUTO(debian_files_release) struct debian_files files = { 0 };
	AUTO(buf_release) struct buf names = { 0 };
	struct err err;

	assert_true(debian_choose_base(text, &files, &err));
	for (size_t i = 0; i < files.count; i++)
		buf_printf(&names, "%s ", files.items[i].package);
	assert_string_equal(names.data, "base-files apt bash mawk passwd libc6 ");
}

TEST(a_damaged_index_gives_only_files_with_whole_hashes)
{
	for (int round = 0; round < 3000; round++) {
		AUTO(buf_release) struct buf text = { 0 };
		AUTO(debian_files_release) struct debian_files files = { 0 };
		struct err err = { 0 };

		buf_printf(&text, "MD5Sum:\n 00 1 p\nSHA256:\n " HASH "  12 p\n%s", packages);
		random_mutate(&text);
		assert_true((debian_release_find(text.data, "p", &files, &err) &&
			     debian_choose_base(text.data, &files, &err)) ||
			    err.kind == ERR_INVALID);
		for (size_t i = 0; i < files.count; i++)
			assert_true(sha256_is_valid(files.items[i].hash.hex) &&
				    files.items[i].size);
	}
}

/* cJSON_Compare takes twice as long for each level of objects, so it would never end here. */
TEST(digests_that_are_deep_objects_are_refused)
{
	AUTO(cJSON_Delete) cJSON *index = cJSON_CreateObject();
	cJSON *manifests = json_add_array(index, "manifests");
	struct err err = { 0 };

	for (int copy = 0; copy < 2; copy++) {
		cJSON *inner = json_add_object(manifests, NULL);

		for (int depth = 0; depth < 60; depth++)
			inner = json_add_object(inner, "digest");
	}
	assert_false(oci_resolve(&(struct oci_image){ arch_host() }, index,
				 &(struct oci_blobs){ 0 }, &err));
	assert_contains(err.message, "several images");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(references_are_read_as_docker_reads_them_but_bare_names_are_not),
		cmocka_unit_test(no_reference_can_change_the_shape_of_an_address),
		cmocka_unit_test(a_challenge_gives_back_any_quoted_value),
		cmocka_unit_test(the_base_system_is_the_essentials_and_what_they_need),
		cmocka_unit_test(a_damaged_index_gives_only_files_with_whole_hashes),
		cmocka_unit_test(digests_that_are_deep_objects_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
