/* A sandbox's whole life through sandbox/ alone, with this program as its owner and no cmd/. */
#include "tests/unit/unit.h"

#include <signal.h>
#include <sodium.h>

#include "sandbox/edit.h"
#include "sandbox/history.h"
#include "sandbox/lifecycle.h"
#include "sandbox/named.h"
#include "serve/run_owner.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/qemu/qemu.h"

static struct err err;

#define assert_done(result) \
	do { \
		if (!(result)) \
			fail_msg("%s", err.message); \
	} while (0)

static void assert_replies(cJSON *reply)
{
	cJSON_Delete(reply);
	assert_done(reply != NULL);
}

static void assert_prints(const char *name, const char *command, const char *expected)
{
	AUTO(client_free) struct client *client = client_require(name, &err);
	AUTO(cJSON_Delete) cJSON *body = cJSON_CreateObject();

	json_add_string(body, "command", command);
	assert_done(client);

	AUTO(cJSON_Delete) cJSON *result = client_request(client, "POST", "/exec", body, &err);

	assert_done(result);
	assert_string_equal(json_string(json_get(result, "stdout")), expected);
}

/* The cache is that of the end-to-end tests. */
static int enter(void **state)
{
	const char *chosen = given_or_env(NULL, "ESQ_TEST_CACHE");
	AUTO(free) char *shared = path_absolute(chosen ? chosen : "~/.cache/esq-test", &err);
	AUTO(free) char *cache = path_join(shared, "cache");

	return temp_dir_enter(state) || setenv("ESQ_CACHE_DIR", cache, true) ||
	       setenv("XDG_STATE_HOME", *state, true);
}

static int leave(void **state)
{
	for (const char *const *name = STRINGS("box", "twin"); *name; name++) {
		AUTO(client_free) struct client *client = client_locate(*name, &err);

		if (client)
			keep_and_remove(client, true, &err);
	}
	return temp_dir_leave(state);
}

TEST(a_sandbox_is_made_used_and_removed)
{
	AUTO(spec_release) struct sandbox_spec spec = { .image.source = xstrdup("alpine"),
							.machine.accel = xstrdup("tcg") };
	AUTO(mount_spec_release) struct mount_spec mount = { .host_path = path_absolute("project",
											&err) };
	AUTO(strlist_release) struct strlist names = { 0 };

	assert_done(make_dirs("project", &err) &&
		    write_file_atomic("project/file", "host", 4, 0644, &err));
	assert_done(mount_spec_follow(&mount, &err) &&
		    mount_spec_place(&mount, NULL, STRINGS(NULL), &err));
	mount_list_put(&spec.grants.mounts, &mount);
	assert_done(create_named("box", &spec, NULL, &err));
	assert_prints("box", "cat file; printf one >/root/step", "host");

	AUTO(client_free) struct client *box = client_locate("box", &err);

	assert_replies(history_checkpoint(box, "one", &err));
	assert_prints("box", "printf two >/root/step", "");
	assert_replies(edit_unmount(box, "project", &err));
	assert_done(client_stop(box, true, &err) && history_revert(box, "one", false, &err));
	strlist_add(&names, "twin");
	assert_replies(history_fork(box, &names, NULL, &err));
	assert_prints("twin", "hostname; cat /root/step /mnt/project/file", "twin\none");

	assert_done(keep_and_remove(box, false, &err));
	strlist_release(&names);
	assert_done(named_list(&names, &err));
	assert_int_equal(names.count, 1);
	assert_string_equal(path_name(names.items[0]), "twin");
}

static void ignore_failure(const struct err *failure)
{
	(void)failure;
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(a_sandbox_is_made_used_and_removed, enter, leave),
	};
	struct start_options options;

	if (argc > 1 && streq(argv[1], QEMU_LAUNCHER_ARG)) {
		qemu_launcher_main(argv + 2, &err);
		return EXIT_FAILURE;
	}
	signal(SIGPIPE, SIG_IGN);
	if (sodium_init() < 0)
		return EXIT_FAILURE;
	if (argc > 1 && streq(argv[1], OWNER_ARG))
		return !(start_options_parse(&options, &(bool){ false },
					     (const char *const *)argv + 2) &&
			 run_inherited_owner(&options, NULL, ignore_failure));
	return cmocka_run_group_tests(tests, NULL, NULL);
}
