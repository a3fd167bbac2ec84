#include "sandbox/spec_vm.h"

#include "util/text.h"
#include "vm/build/prepare.h"
#include "vm/guest/users.h"
#include "vm/qemu/accel.h"
#include "vm/vm.h"

static bool is(const char *text, const char *word)
{
	return text && streq(text, word);
}

struct store_options spec_store_options(const struct sandbox_spec *spec)
{
	return (struct store_options){
		.cache_dir = spec->downloads.cache_dir,
		.index_url = spec->downloads.index_url,
		.wheel_dir = spec->downloads.wheel_dir,
		.quicksand_index = spec->downloads.quicksand_index,
		.base_version = spec->image.base_version,
		.arch = spec->machine.arch,
		.sha256 = strlist_vector(&spec->image.sha256),
		.parents = strlist_vector(&spec->image.parents),
	};
}

struct network_options spec_network_options(const struct sandbox_spec *spec)
{
	return (struct network_options){
		.nic = is(spec->grants.network, "full"),
		.proxy = spec->grants.proxy == SWITCH_ON,
		.policy_file = spec->grants.policy_file,
		.allow = strlist_vector(&spec->grants.allow),
		.agent_needs = spec->grants.network ? NULL : spec->grants.agent_allow,
		.denied = strlist_vector(&spec->grants.deny),
		.rules = spec->grants.rules,
		.upstream_proxy = spec->grants.upstream_proxy,
		.upstream_ca = spec->grants.upstream_ca,
		.published = strlist_vector(&spec->grants.publish),
		.guest_ports = strlist_vector(&spec->grants.guest_ports),
	};
}

enum keep_ready spec_keep_ready(const struct sandbox_spec *spec)
{
	/* Its processes would reach the network before anybody has asked for them. */
	if (is(spec->machine.keep_ready, "never") || is(spec->grants.network, "full"))
		return KEEP_READY_NEVER;
	return is(spec->machine.keep_ready, "always") ? KEEP_READY_ALWAYS : KEEP_READY_AUTO;
}

static unsigned or_default(int64_t number, unsigned usual)
{
	return number ? (unsigned)number : usual;
}

bool spec_vm_options(const struct sandbox_spec *spec, struct vm_options *options, struct err *err)
{
	const struct vm_options usual = VM_OPTIONS_DEFAULT;

	*options = (struct vm_options){
		.store = spec_store_options(spec),
		.network = spec_network_options(spec),
		.image = spec->image.source,
		.make_image = prepare_choose,
		.recipe = { strlist_vector(&spec->image.packages), spec->image.mirror,
			    spec->image.mirror_key, spec->image.script },
		.cpus = or_default(spec->machine.cpus, usual.cpus),
		.memory_mib = or_default(spec->machine.memory_mib, usual.memory_mib),
		.max_processes = or_default(spec->machine.max_processes, usual.max_processes),
		.disk_mib = (uint64_t)spec->machine.disk_mib,
		.is_imported = spec->record.is_imported == SWITCH_ON,
		.init = is(spec->machine.init, "image") ? INIT_IMAGE
			: is(spec->machine.init, "esq") ? INIT_ESQ
							: INIT_AUTO,
		.display = spec->machine.display == SWITCH_ON,
		.boot_timeout_ms = spec->machine.boot_timeout_ms,
		.mounts = { spec->grants.mounts.items, spec->grants.mounts.count,
			    (uint32_t)spec->grants.cow_owner, strlist_vector(&spec->grants.hide),
			    strlist_vector(&spec->grants.guest_only) },
		.env = strlist_vector(&spec->defaults.env),
		.cwd = spec->defaults.cwd,
	};
	if (is(spec->grants.network, "none") && network_needs_proxy(&options->network)) {
		err_set(err, ERR_USAGE,
			"a network of none contradicts the proxy and what it is to allow");
		return err_hint(err, "leave the network unset: the proxy needs no network card");
	}
	return accel_parse(spec->machine.accel, &options->accel, err);
}

bool check_variables(const char *const *texts, struct err *err)
{
	for (; *texts; texts++) {
		size_t len = strcspn(*texts, "=");

		if (is_variable_name(*texts, len))
			continue;
		err_set(err, ERR_INVALID, "'%.*s' is not a variable's name", (int)len, *texts);
		return err_hint(err, "write NAME=VALUE, or NAME to pass on its value here");
	}
	return true;
}

bool spec_check(const struct sandbox_spec *spec, struct err *err)
{
	struct vm_options options;

	if (spec->defaults.cwd && *spec->defaults.cwd != '/') {
		err_set(err, ERR_INVALID, "a sandbox's working directory cannot be '%s'",
			spec->defaults.cwd);
		return err_hint(err, "give --workdir an absolute path in the guest");
	}
	return spec_check_labels(&spec->labels, err) && spec_vm_options(spec, &options, err) &&
	       check_variables(options.env, err) &&
	       (!spec->attach.user || users_check_name(spec->attach.user, err)) &&
	       vm_check_options(&options, err);
}

bool spec_check_host_files(const struct sandbox_spec *spec, struct err *err)
{
	if (!spec->record.of_gateway)
		return true;
	err_set(err, ERR_FORBIDDEN, "a gateway's sandbox is kept away from the host's files");
	return err_hint(err, "use the SDK's calls for files, forks and snapshots, or pipe data "
			     "through `esq exec`");
}
