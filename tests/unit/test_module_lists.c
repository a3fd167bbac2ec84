/* The agent's reading of modules.dep, modules.alias and modules.devname. */
#include "tests/unit/unit.h"

/* NOLINTNEXTLINE(bugprone-suspicious-include): the agent is in no library */
#include "agent/module_lists.c"

DEFINE_AUTO(fclose, FILE *)

static const char dependencies[] = "net/bridge.ko.gz: net/802/stp.ko.gz net/llc.ko.gz\n"
				   "net/bridge_extra.ko:\n"
				   "drivers/virtio-rng.ko:\n"
				   "last.ko: a.ko";
static const char aliases[] = "# Aliases extracted from modules themselves.\n"
			      "alias rtnl-link-veth veth\n"
			      "alias block-major-7-* loop\n"
			      "alias crypto-aes aesni_intel\n"
			      "alias crypto-aes aes_generic\n";
static const char devices[] = "# Devices c1:2 that trigger on-demand loading.\n"
			      "# no c1:2\n"
			      "tun net/tun c10:200\n"
			      "disk disk b7:0\n";

static FILE *open_text(const char *text)
{
	return fmemopen((char *)text, strlen(text), "r");
}

static void assert_finds(void (*find)(FILE *, const char *, struct strlist *), const char *text,
			 const char *name, const char *expected)
{
	AUTO(fclose) FILE *list = open_text(text);
	AUTO(strlist_release) struct strlist found = { 0 };

	find(list, name, &found);

	AUTO(free) char *joined = strlist_join(&found, " ");

	assert_string_equal(joined, expected);
}

TEST(a_module_comes_after_those_that_it_needs)
{
	assert_finds(module_lists_add_files, dependencies, "bridge",
		     "net/llc.ko.gz net/802/stp.ko.gz net/bridge.ko.gz");
	assert_finds(module_lists_add_files, dependencies, "virtio_rng", "drivers/virtio-rng.ko");
	assert_finds(module_lists_add_files, dependencies, "bridge-extra", "net/bridge_extra.ko");
	assert_finds(module_lists_add_files, dependencies, "last", "a.ko last.ko");
	assert_finds(module_lists_add_files, dependencies, "stp", "");
}

TEST(an_alias_gives_every_module_whose_pattern_matches)
{
	assert_finds(module_lists_add_aliased, aliases, "rtnl-link-veth", "veth");
	assert_finds(module_lists_add_aliased, aliases, "block-major-7-3", "loop");
	assert_finds(module_lists_add_aliased, aliases, "crypto-aes", "aesni_intel aes_generic");
	assert_finds(module_lists_add_aliased, aliases, "rtnl-link", "");
}

static struct buf noted;

static void note_device(const char *name, unsigned major_number, unsigned minor_number)
{
	assert_true(*name && !strpbrk(name, " \n"));
	buf_printf(&noted, "%s %u %u;", name, major_number, minor_number);
}

TEST(only_character_devices_are_listed)
{
	AUTO(fclose) FILE *list = open_text(devices);

	module_lists_each_device(list, note_device);
	assert_string_equal(buf_str(&noted), "net/tun 10 200;");
	buf_release(&noted);
}

TEST(a_damaged_list_gives_only_parts_of_itself)
{
	for (int round = 0; round < 3000; round++) {
		AUTO(buf_release) struct buf text = { 0 };
		AUTO(strlist_release) struct strlist found = { 0 };

		buf_printf(&text, "%s%s%s", aliases, devices, dependencies);
		random_mutate(&text);

		AUTO(fclose) FILE *list = fmemopen(text.data, text.len, "r");

		module_lists_add_files(list, "bridge", &found);
		rewind(list);
		module_lists_add_aliased(list, "crypto-aes", &found);
		rewind(list);
		module_lists_each_device(list, note_device);
		for (size_t i = 0; i < found.count; i++)
			assert_non_null(memmem(text.data, text.len, found.items[i],
					       strlen(found.items[i])));
	}
	buf_release(&noted);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_module_comes_after_those_that_it_needs),
		cmocka_unit_test(an_alias_gives_every_module_whose_pattern_matches),
		cmocka_unit_test(only_character_devices_are_listed),
		cmocka_unit_test(a_damaged_list_gives_only_parts_of_itself),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
