#include "tests/unit/unit.h"

#include "tests/unit/old_checkpoint.h"
#include "util/os.h"
#include "util/text.h"
#include "vm/mounts/share.h"

static const struct buf record = { (char *)old_record, sizeof(old_record) - 1 };
static const struct buf mounts = { (char *)old_mounts, sizeof(old_mounts) - 1 };

/* If this fails, stored checkpoints would be loaded into another machine than they ran on. */
TEST(a_checkpoint_gives_the_arguments_that_it_ran_with)
{
	struct err err;
	AUTO(cJSON_Delete) cJSON *old = json_parse(record.data, record.len, &err);
	AUTO(strlist_release) struct strlist then = { 0 };
	AUTO(strlist_release) struct strlist now = { 0 };

	assert_true(json_strings(json_get(json_get(old, "machine"), "args"), &then));
	assert_true(migrate_and_load(&record, &mounts, new_hardware(true), &now));

	AUTO(free) char *expected = strlist_join(&then, " ");
	AUTO(free) char *got = strlist_join(&now, " ");

	assert_string_equal(got, expected);
}

TEST(a_checkpoint_brings_back_no_network)
{
	AUTO(strlist_release) struct strlist args = { 0 };

	assert_true(migrate_and_load(&record, &mounts, new_hardware(false), &args));
	assert_true(strlist_contains(&args, "user,id=net,ipv6=off,restrict=on"));
}

TEST(a_share_finds_its_folder_among_the_granted_ones)
{
	AUTO(strlist_release) struct strlist args = { 0 };
	AUTO(buf_release) struct buf saved = { 0 };
	struct mount_spec specs[] = { { .host_path = (char *)"/other" },
				      { .host_path = (char *)"/host" } };
	struct err err;

	assert_true(migrate_and_load(&record, &mounts, new_hardware(true), &args));
	assert_true(read_file(OLD_DIR "/" CHECKPOINT_MOUNTS, MIB, &saved, &err));
	assert_null(memmem(saved.data, saved.len, "/host", 5));
	for (size_t count = 1; count <= 2; count++) {
		AUTO(fs_free) struct fs *fs = fs_new();

		assert_true(fs_read_state(fs, saved.data, saved.len,
					  &(struct mount_grants){ specs, count }, &err));
		assert_string_equal(fs->shares[0]->spec.targets.items[0], "/guest");
		assert_int_equal(streq(fs->shares[0]->spec.host_path, "/host"), count == 2);
		assert_int_equal(fs->shares[0]->root_fd, -1);
	}
}

static bool loads_from(const char *host_cpu)
{
	struct hardware hardware = new_hardware(false);

	hardware.accel = ACCEL_KVM;

	AUTO(cJSON_Delete) cJSON *machine = hardware_describe(&hardware, 1002, host_cpu);

	return hardware_adopt(&hardware, machine, &(struct err){ 0 });
}

TEST(memory_needs_all_that_its_cpu_had)
{
	AUTO(free) char *ours = os_cpu_identity();
	AUTO(free) char *more = xasprintf("%s another_feature", ours);

	assert_true(loads_from(ours));
	assert_true(loads_from(ours + strcspn(ours, " ")));
	assert_false(loads_from(more));
}

/* Its state has a section for that device, which would otherwise not load. */
TEST(an_earlier_checkpoint_under_kvm_keeps_its_cpu_and_its_vapic)
{
	for (int earlier = 0; earlier <= 1; earlier++) {
		AUTO(strlist_release) struct strlist args = { 0 };
		struct hardware then = new_hardware(false), now = then;

		then.accel = now.accel = ACCEL_KVM;
		if (earlier)
			memcpy(then.cpu_model, "host", sizeof("host"));

		AUTO(cJSON_Delete) cJSON *machine = hardware_describe(&then, 1002, NULL);

		if (earlier)
			cJSON_DeleteItemFromObjectCaseSensitive(machine, "vapic");
		assert_true(hardware_adopt(&now, machine, &(struct err){ 0 }));
		qemu_args_add_hardware(&args, &now);
		assert_int_equal(strlist_contains(&args, "host"), earlier);
		assert_int_equal(strlist_contains(&args, "kvm-apic.vapic=false"), !earlier);
	}
}

TEST(damaged_files_of_either_version_are_refused_or_load_safely)
{
	AUTO(strlist_release) struct strlist args = { 0 };
	AUTO(buf_release) struct buf migrated = { 0 };
	size_t loaded = 0, rounds = 200;

	assert_true(migrate_and_load(&record, &mounts, new_hardware(true), &args));
	assert_true(read_file(OLD_DIR "/" CHECKPOINT_RECORD, MIB, &migrated, &(struct err){ 0 }));
	for (size_t round = 0; round < rounds; round++) {
		AUTO(buf_release) struct buf damaged_record = { 0 };
		AUTO(buf_release) struct buf damaged_mounts = { 0 };

		buf_add_str(&damaged_record, round % 2 ? record.data : migrated.data);
		buf_add(&damaged_mounts, mounts.data, mounts.len);
		random_mutate(random_below(3) ? &damaged_record : &damaged_mounts);
		loaded += migrate_and_load(&damaged_record, &damaged_mounts, new_hardware(true),
					   &args);
	}
	assert_in_range(loaded, 1, rounds - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		test_in_temp_dir(a_checkpoint_gives_the_arguments_that_it_ran_with),
		test_in_temp_dir(a_checkpoint_brings_back_no_network),
		test_in_temp_dir(a_share_finds_its_folder_among_the_granted_ones),
		cmocka_unit_test(memory_needs_all_that_its_cpu_had),
		cmocka_unit_test(an_earlier_checkpoint_under_kvm_keeps_its_cpu_and_its_vapic),
		test_in_temp_dir(damaged_files_of_either_version_are_refused_or_load_safely),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
