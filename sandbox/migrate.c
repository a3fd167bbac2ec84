#include "sandbox/migrate.h"

#include <stdio.h>

#include "image/checkpoint.h"
#include "image/pin.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/qemu/hardware.h"

/*
 * The file server's state (vm/mounts/state.c). Version 1 has each share's host path where version 2
 * has a digest of it.
 */

#define MOUNTS_1 "esq-mounts\n\1"
#define MOUNTS_2 "esq-mounts\n\2"

/* Moves the old state's bytes to the new one. After a fault, numbers read as 0. */
struct copier {
	struct buf from, to;
	bool bad;
};

static void copier_release(struct copier *copier)
{
	buf_release(&copier->from);
	buf_release(&copier->to);
}
#define auto_copier_release copier_release

static bool copy_bytes(struct copier *copier, uint64_t len)
{
	copier->bad |= len > copier->from.len;
	if (copier->bad)
		return false;
	buf_add(&copier->to, copier->from.data, len);
	buf_consume(&copier->from, len);
	return true;
}

static uint64_t copy_number(struct copier *copier)
{
	uint64_t number = 0;

	for (unsigned shift = 0; shift < 64 && copy_bytes(copier, 1); shift += 7) {
		unsigned char byte = (unsigned char)copier->to.data[copier->to.len - 1];

		number |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return number;
	}
	copier->bad = true;
	return 0;
}

static void copy_texts(struct copier *copier)
{
	for (uint64_t left = copy_number(copier); left && !copier->bad; left--)
		copy_bytes(copier, copy_number(copier));
}

static void convert_share(struct copier *copier)
{
	copy_number(copier); /* root node */
	copy_number(copier); /* mode */
	copy_bytes(copier, copy_number(copier)); /* name */

	size_t start = copier->to.len;
	uint64_t len = copy_number(copier);

	if (!copy_bytes(copier, len))
		return;

	struct short_text digest = short_digest(copier->to.data + copier->to.len - len, len);

	buf_truncate(&copier->to, start);
	buf_add_byte(&copier->to, (unsigned char)strlen(digest.text));
	buf_add_str(&copier->to, digest.text);
	copy_texts(copier); /* targets */
}

static bool convert_mounts(struct copier *copier)
{
	if (!skip_prefix(buf_str(&copier->from), MOUNTS_1))
		return false;
	buf_consume(&copier->from, strlen(MOUNTS_1));
	buf_add_str(&copier->to, MOUNTS_2);
	copy_number(copier); /* last node */
	copy_number(copier); /* last token */
	copy_texts(copier); /* guest-only patterns */
	copy_texts(copier); /* hide patterns */
	for (uint64_t devices = copy_number(copier); devices && !copier->bad; devices--)
		copy_number(copier);
	for (uint64_t shares = copy_number(copier); shares && !copier->bad; shares--)
		convert_share(copier);
	return copy_bytes(copier, copier->from.len);
}

/* The new file takes over the name alone, so a fork that links to the old one still has that. */
static bool migrate_mounts(const char *dir, struct err *err)
{
	AUTO(free) char *path = path_join(dir, CHECKPOINT_MOUNTS);
	AUTO(copier_release) struct copier copier = { 0 };

	if (!read_file(path, CHECKPOINT_MOUNTS_MAX, &copier.from, err))
		return !path_exists(path);
	return !convert_mounts(&copier) ||
	       write_file_atomic(path, copier.to.data, copier.to.len, 0600, err);
}

/*
 * checkpoint.json. Version 1 has QEMU's arguments for a machine, and only the names of its files.
 */

/* What follows prefix in the first value of the option that starts so, or NULL. */
static const char *find_argument(const struct strlist *args, const char *option, const char *prefix)
{
	for (size_t i = 1; i < args->count; i++)
		if (streq(args->items[i - 1], option) && skip_prefix(args->items[i], prefix))
			return skip_prefix(args->items[i], prefix);
	return NULL;
}

/* The machine type is such as pc-q35-10.2, and also tells the architecture. */
static bool read_machine_type(struct hardware *hardware, const struct strlist *args)
{
	hardware->arch = arch_host();
	if (!find_argument(args, "-machine", hardware->arch->machine))
		hardware->arch = arch_other(hardware->arch);

	const char *version = find_argument(args, "-machine", hardware->arch->machine);
	char *rest;

	if (!version || *version != '-')
		return false;

	unsigned long major = strtoul(version + 1, &rest, 10);

	if (*rest != '.')
		return false;
	hardware->machine_version = (int)(major * 100 + strtoul(rest + 1, NULL, 10));
	return true;
}

/* One that is damaged becomes null, and the checkpoint's disk is still of use. */
static cJSON *convert_machine(const cJSON *old)
{
	AUTO(strlist_release) struct strlist args = { 0 };
	const char *accelerator = json_string(json_get(old, "accelerator"));
	struct hardware hardware = { 0 };
	int64_t qemu_version, memory_mib;
	uint64_t cpus;

	json_strings(json_get(old, "args"), &args);

	const char *model = find_argument(&args, "-cpu", "");
	const char *count = find_argument(&args, "-smp", "");

	if (!model || !count || !accelerator || !parse_uint(count, 1, INT32_MAX, &cpus) ||
	    !accel_parse(accelerator, &hardware.accel, &(struct err){ 0 }) ||
	    !json_int(json_get(old, "qemuVersion"), 0, INT32_MAX, &qemu_version) ||
	    !json_int(json_get(old, "memoryMiB"), 1, INT32_MAX, &memory_mib) ||
	    !read_machine_type(&hardware, &args))
		return cJSON_CreateNull();
	snprintf(hardware.cpu_model, sizeof(hardware.cpu_model), "%s", model);
	hardware.cpus = (unsigned)cpus;
	hardware.memory_mib = (unsigned)memory_mib;
	hardware.nic = find_argument(&args, "-device", "virtio-net-pci");
	for (size_t i = 0; i < ARRAY_SIZE(hardware.arch->displays); i++)
		if (find_argument(&args, "-device", hardware.arch->displays[i]->device))
			hardware.display = hardware.arch->displays[i];

	/* Which CPU it ran on was not recorded, and need not be this one. */
	return hardware_describe(&hardware, (int)qemu_version, NULL);
}

static void replace_field(cJSON *record, const char *key, cJSON *value)
{
	cJSON_DeleteItemFromObjectCaseSensitive(record, key);
	json_add(record, key, value);
}

/* The record comes last, so a checkpoint whose record is new has nothing left to migrate. */
static bool migrate_checkpoint(const char *home, const char *dir, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *record =
		store_read_record(dir, CHECKPOINT_RECORD, 1, &(struct err){ 0 });
	AUTO(strlist_release) struct strlist names = { 0 };

	if (!record)
		return true;
	if (!migrate_mounts(dir, err))
		return false;

	AUTO(free) char *path = path_join(dir, CHECKPOINT_RECORD);
	AUTO(free) char *image = pinned_image_id(home);

	json_strings(json_get(record, "files"), &names);
	strlist_sort_unique(&names);
	replace_field(record, "version", cJSON_CreateNumber(2));
	replace_field(record, "image", image ? cJSON_CreateString(image) : cJSON_CreateNull());
	replace_field(record, "machine", convert_machine(json_get(record, "machine")));
	replace_field(record, "files", checkpoint_measure_files(dir, &names));
	return json_write_file(path, record, err);
}

bool migrate_checkpoints(const char *home, struct err *err)
{
	AUTO(strlist_release) struct strlist dirs = { 0 };
	bool all = checkpoint_list_dirs(home, &dirs, err);

	for (size_t i = 0; i < dirs.count; i++) {
		struct err failure;

		if (migrate_checkpoint(home, dirs.items[i], &failure))
			continue;
		*err = failure;
		all = err_wrap(err, "cannot convert the checkpoint '%s' of an earlier esq",
			       path_name(dirs.items[i]));
	}
	return all;
}
