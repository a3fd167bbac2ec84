#include "vm/qemu/hardware.h"

#include <stdio.h>

#include "image/memory.h"
#include "util/os.h"
#include "util/text.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789-_."
#define BLANKS " \t"

const char *hardware_cpu_model(const struct hardware *hardware)
{
	if (*hardware->cpu_model)
		return hardware->cpu_model;
	return accel_is_emulated(hardware->accel) ? hardware->arch->emulated_cpu
						  : hardware->arch->hardware_cpu;
}

bool hardware_implies_vapic(const struct hardware *hardware)
{
	return hardware->accel == ACCEL_KVM && hardware->arch->has_apic;
}

static void describe_cpu_model(cJSON *machine, const char *model)
{
	size_t len = strcspn(model, ",");

	json_add_bytes(machine, "cpuModel", model, len);

	cJSON *features = json_add_array(machine, "cpuFeaturesOff");

	while ((model = skip_prefix(model + len, ",-"))) {
		len = strcspn(model, ",");
		json_add_bytes(features, NULL, model, len);
	}
}

cJSON *hardware_describe(const struct hardware *hardware, int qemu_version, const char *host_cpu)
{
	cJSON *machine = cJSON_CreateObject();

	json_add_string(machine, "arch", hardware->arch->name);
	json_add_string(machine, "type", hardware->arch->machine);
	json_add_int(machine, "typeVersion", hardware->machine_version);
	json_add_int(machine, "qemuVersion", qemu_version);
	json_add_string(machine, "accelerator", accel_family(hardware->accel));
	json_add_int(machine, "cpus", hardware->cpus);
	describe_cpu_model(machine, hardware_cpu_model(hardware));
	json_add_string(machine, "hostCpu", host_cpu);
	json_add_int(machine, "memoryMiB", hardware->memory_mib);
	json_add_bool(machine, "networkCard", hardware->nic);
	json_add_bool(machine, "vapic", hardware->vapic);
	json_add_string(machine, "display", hardware->display ? hardware->display->driver : NULL);
	return machine;
}

static bool is_text(const cJSON *value, const char *text)
{
	return json_string(value) && streq(json_string(value), text);
}

/* Only plain names, since a comma or an equals sign would reach QEMU as an option. */
static bool read_cpu_model(struct hardware *hardware, const cJSON *machine)
{
	AUTO(strlist_release) struct strlist names = { 0 };
	const char *model = json_string(json_get(machine, "cpuModel"));

	strlist_add(&names, model ? model : "");
	if (!json_strings(json_get(machine, "cpuFeaturesOff"), &names))
		return false;
	for (size_t i = 0; i < names.count; i++)
		if (!*names.items[i] || names.items[i][strspn(names.items[i], NAME_LETTERS)])
			return false;

	AUTO(free) char *text = strlist_join(&names, ",-");

	return snprintf(hardware->cpu_model, sizeof(hardware->cpu_model), "%s", text) <
	       (int)sizeof(hardware->cpu_model);
}

static bool read_display(struct hardware *hardware, const cJSON *name)
{
	hardware->display = NULL;
	for (size_t i = 0; i < ARRAY_SIZE(hardware->arch->displays); i++)
		if (is_text(name, hardware->arch->displays[i]->driver))
			hardware->display = hardware->arch->displays[i];
	return hardware->display || cJSON_IsNull(name);
}

static bool read_machine(struct hardware *hardware, const cJSON *machine)
{
	const cJSON *vapic = json_get(machine, "vapic");
	int64_t version, cpus, memory_mib;

	if (!is_text(json_get(machine, "arch"), hardware->arch->name) ||
	    !is_text(json_get(machine, "type"), hardware->arch->machine) ||
	    !json_int(json_get(machine, "typeVersion"), 1, INT32_MAX, &version) ||
	    !json_int(json_get(machine, "cpus"), 1, INT32_MAX, &cpus) ||
	    !json_int(json_get(machine, "memoryMiB"), 1, MEMORY_MAX_MIB, &memory_mib))
		return false;
	hardware->machine_version = (int)version;
	hardware->cpus = (unsigned)cpus;
	hardware->memory_mib = (unsigned)memory_mib;
	hardware->vapic = vapic ? cJSON_IsTrue(vapic) : hardware_implies_vapic(hardware);
	return read_cpu_model(hardware, machine) &&
	       read_display(hardware, json_get(machine, "display"));
}

/* Further words do no harm: a newer kernel lists more features of the same CPU. */
static bool host_cpu_has(const char *needed)
{
	AUTO(free) char *theirs = xstrdup(needed);
	AUTO(free) char *ours = os_cpu_identity();
	char *their_rest, *our_rest;
	const char *wanted = strtok_r(theirs, BLANKS, &their_rest);

	for (const char *word = strtok_r(ours, BLANKS, &our_rest); word && wanted;
	     word = strtok_r(NULL, BLANKS, &our_rest))
		if (streq(word, wanted))
			wanted = strtok_r(NULL, BLANKS, &their_rest);
	return !wanted;
}

bool hardware_adopt(struct hardware *hardware, const cJSON *machine, struct err *err)
{
	const char *accelerator = json_string(json_get(machine, "accelerator"));
	const char *host_cpu = json_string(json_get(machine, "hostCpu"));
	const cJSON *nic = json_get(machine, "networkCard");

	if (!accelerator || !cJSON_IsBool(nic) || !read_machine(hardware, machine))
		return err_set(err, ERR_INVALID, "the description of its machine is damaged");
	if (!streq(accelerator, accel_family(hardware->accel)))
		return err_set(err, ERR_CONFLICT, "it ran under %s, and this VM runs under %s",
			       accelerator, accel_family(hardware->accel));
	if (host_cpu && !host_cpu_has(host_cpu))
		return err_set(err, ERR_CONFLICT, "it ran on another CPU than this host's");

	bool online = hardware_is_online(hardware);

	if (online && !cJSON_IsTrue(nic))
		return err_set(err, ERR_CONFLICT, "it has no network card, and this VM needs one");
	hardware->nic = cJSON_IsTrue(nic);
	hardware->nic_leads_nowhere = !online;
	return true;
}
