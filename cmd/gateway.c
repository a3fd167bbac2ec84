#include <stdio.h>

#include "cmd/cli/output.h"
#include "cmd/options/spec.h"
#include "image/portable/s3.h"
#include "serve/gateway/backend.h"
#include "serve/gateway/capacity.h"
#include "serve/gateway/keys.h"
#include "serve/gateway/kubernetes/forward.h"
#include "serve/gateway/kubernetes/in_pod.h"
#include "serve/gateway/kubernetes/manifests.h"
#include "serve/gateway/kubernetes/secrets.h"
#include "serve/gateway/run.h"
#include "serve/gateway/templates/builtin.h"
#include "util/files.h"
#include "util/stock.h"
#include "vm/net/proxy/address.h"
#include "vm/net/proxy/allow.h"
#include "vm/net/proxy/origin.h"
#include "vm/qemu/accel.h"
#include "vm/qemu/confine.h"

#define DEFAULT_PORT 8690
#define DEFAULT_KEY "default"
#define USUAL_CPUS 2
#define USUAL_MEMORY_MIB 512
#define USUAL_DISK_MIB 32768
#define USUAL_MAX_SANDBOXES 100
#define USUAL_MAX_STORED 1000
#define USUAL_READY 2
#define USUAL_CPU_SHARE 25
#define USUAL_REPLICAS 2
#define READY_PODS_MAX 100000
#define USUAL_MAX_CPUS 8
#define USUAL_MAX_MEMORY_MIB 8192
#define USUAL_MAX_TIMEOUT_MS (INT64_C(24) * 3600 * 1000)

/* Each command that the SDKs follow counts as one. */
#define SANDBOX_PROCESSES 256

/* From the environment, where the sandboxes' processes must not find it. */
static char *given_key;

static bool read_count(const struct args *args, const char *name, int64_t *count, struct err *err)
{
	uint64_t value = (uint64_t)*count;
	bool valid = args_uint(args, name, 1, INT32_MAX, &value, err);

	*count = (int64_t)value;
	return valid;
}

static bool read_size(const struct args *args, const char *name, int64_t *mib, struct err *err)
{
	const char *text = args_value(args, name);
	uint64_t value = (uint64_t)*mib;

	if (text && (!parse_size_mib(text, &value) || !value || value > JSON_MAX_INT))
		return err_set(err, ERR_INVALID,
			       "--%s takes a size such as 2048 (MiB) or 2G, not '%s'", name, text);
	*mib = (int64_t)value;
	return true;
}

static bool read_limits(const struct args *args, struct err *err)
{
	struct gateway_limits *limits = &gateway.limits;
	uint64_t ready = USUAL_READY;

	if (!args_uint(args, "ready", 0, gateway.cluster.store ? READY_PODS_MAX : STOCK_SHELF_MAX,
		       &ready, err))
		return false;
	*limits = (struct gateway_limits){
		.running = USUAL_MAX_SANDBOXES,
		.stored = USUAL_MAX_STORED,
		.ready = (int64_t)ready,
		.cpus = MAX(USUAL_MAX_CPUS, gateway.base.machine.cpus),
		.memory_mib = MAX(USUAL_MAX_MEMORY_MIB, gateway.base.machine.memory_mib),
		.disk_mib = gateway.base.machine.disk_mib,
		.total_memory_mib = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / (int64_t)MIB,
		.lifetime_ms = USUAL_MAX_TIMEOUT_MS,
	};
	return read_count(args, "max-sandboxes", &limits->running, err) &&
	       read_count(args, "max-stored", &limits->stored, err) &&
	       read_count(args, "max-cpus", &limits->cpus, err) &&
	       read_size(args, "max-memory", &limits->memory_mib, err) &&
	       read_size(args, "total-memory", &limits->total_memory_mib, err) &&
	       args_seconds(args, "max-timeout", &limits->lifetime_ms, err) &&
	       capacity_check_size(gateway.base.machine.cpus, gateway.base.machine.memory_mib, 0,
				   err);
}

static bool read_path(const struct args *args, const char *name, const char **path, struct err *err)
{
	return !args_value(args, name) || (*path = path_absolute(args_value(args, name), err));
}

static bool read_address(const struct args *args, struct err *err)
{
	const char *domain = args_value(args, "domain");
	uint64_t port = DEFAULT_PORT;
	struct address address;
	struct origin origin;

	gateway.address = args_value(args, "listen") ? args_value(args, "listen") : "127.0.0.1";
	if (!args_uint(args, "port", 0, UINT16_MAX, &port, err) ||
	    !read_path(args, "tls-cert", &gateway.tls_certificate, err) ||
	    !read_path(args, "tls-key", &gateway.tls_key, err))
		return false;
	gateway.port = (uint16_t)port;
	if (!address_parse(gateway.address, &address))
		return err_set(err, ERR_USAGE, "--listen takes an IP address, such as 0.0.0.0");
	if (domain && (!origin_from_authority(SCHEME_HTTPS, domain, strlen(domain), &origin) ||
		       origin.is_address))
		return err_set(err, ERR_USAGE,
			       "--domain takes a name in lower case, such as sandbox.example.org");
	spec_set_text(&gateway.domain, domain);
	if (!gateway.tls_certificate != !gateway.tls_key)
		return err_set(err, ERR_USAGE, "--tls-cert and --tls-key go together");
	if (args_flag(args, "insecure") || gateway.tls_key ||
	    skip_prefix(gateway.address, "127.") || streq(gateway.address, "::1"))
		return true;
	err_set(err, ERR_USAGE, "on %s, keys and data would cross the network unencrypted",
		gateway.address);
	return err_hint(err, "add --tls-cert and --tls-key, or --insecure behind a proxy with TLS");
}

/* The gateway leaves its directory, where a path may start. */
static bool read_base_image(const struct args *args, struct err *err)
{
	const char *name = args_value(args, "base-image");

	return !name ||
	       (gateway.base_image = path_exists(name) ? path_absolute(name, err) : xstrdup(name));
}

static bool read_store(const struct args *args, struct err *err)
{
	uint64_t share = USUAL_CPU_SHARE;

	gateway.cluster.store = args_value(args, "store");
	if (!gateway.cluster.store || !skip_prefix(gateway.cluster.store, S3_SCHEME)) {
		err_set(err, ERR_USAGE, "a gateway on Kubernetes needs an object store");
		return err_hint(err, "add --store s3://BUCKET/PREFIX");
	}
	if (!args_uint(args, "cpu-share", 1, 100, &share, err))
		return false;
	gateway.cluster.cpu_share = (int64_t)share;
	return true;
}

static bool read_options(const struct args *args, struct err *err)
{
	struct sandbox_spec *base = &gateway.base;

	base->machine.cpus = USUAL_CPUS;
	base->machine.memory_mib = USUAL_MEMORY_MIB;
	base->machine.disk_mib = USUAL_DISK_MIB;
	base->machine.max_processes = SANDBOX_PROCESSES;
	if (!spec_from_settings(base, args, err))
		return false;
	spec_set_text(&base->directory, "/");
	return spec_check(base, err) && read_base_image(args, err) && read_limits(args, err) &&
	       read_address(args, err);
}

static void print_export(const char *name, const char *value)
{
	AUTO(buf_release) struct buf quoted = { 0 };

	text_add_shell_quoted(&quoted, value);
	printf("export %s=%s\n", name, quoted.data);
}

static void print_address(const char *url, const char *domain)
{
	print_export("E2B_API_URL", url);
	print_export("E2B_SANDBOX_URL", url);
	print_export("E2B_DOMAIN", domain);
}

/* The description may be NULL. A NULL name keeps the key of the environment, if that is valid. */
static bool print_exports(const cJSON *description, const char *name, struct err *err)
{
	AUTO(free) char *known = name ? NULL : key_identify(given_key);
	AUTO(free) char *key = known ? xstrdup(given_key) : key_add(name ? name : DEFAULT_KEY, err);

	if (!key)
		return false;
	if (description)
		print_address(text_of(description, "url"), text_of(description, "domain"));
	print_export("E2B_API_KEY", key);
	fflush(stdout);
	return true;
}

static bool announce(struct owner *owner, const cJSON *description, struct err *err)
{
	AUTO(free) char *allowed = strlist_join(&gateway.base.grants.allow, ",");

	report_note("the gateway serves E2B's API at %s", text_of(description, "url"));
	if (*allowed)
		report_note("its sandboxes can reach only: %s", allowed);
	else
		report_note(
			"its sandboxes have no network, whereas E2B's reach the whole internet; "
			"add --allow public for that, or a list such as --allow pypi,npm");
	if (!gateway.documents && !can_confine_owner())
		report_warning(
			"the sandboxes' processes are not confined to their own files, which "
			"takes Linux 5.19 with Landlock");
	if (owner->starter < 0 && !gateway.documents && !print_exports(description, NULL, err))
		return false;
	if (!owner_announce(owner, description, NULL))
		return err_set(err, ERR_FAILED, "the command that started it was interrupted");
	output_become_log();
	return true;
}

static bool start_detached(const struct args *args, const struct owner *owner, struct err *err)
{
	AUTO(strlist_release) struct strlist argv = { 0 };

	strlist_add_all(&argv, STRINGS("esq", "gateway"));
	for (size_t i = 0; i < args->given_count; i++)
		strlist_add_owned(&argv, given_opt_word(&args->given[i]));
	owner_rotate_log(owner);

	AUTO(cJSON_Delete) cJSON *description =
		owner_start_background(owner, strlist_vector(&argv), err);

	return description && print_exports(description, NULL, err);
}

/* A second shell may ask for the same gateway, but not for other settings. */
static bool join_running(const struct args *args, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *description = gateway_find_running();

	if (description && args_flag(args, "detach") && args->given_count == 1) {
		report_note("the gateway is running already, with the options that it was given");
		return print_exports(description, NULL, err);
	}
	err_set(err, ERR_RUNNING, "a gateway is running already");
	return err_hint(err, "to change its options, first: esq gateway stop");
}

static bool join_cluster(struct err *err)
{
	gateway.backend = &kubernetes_backend;
	gateway.cluster.address = given_or_env(NULL, "ESQ_POD_ADDRESS");
	return secrets_open(NULL, err) &&
	       (gateway.cluster.address ||
		err_set(err, ERR_USAGE, "ESQ_POD_ADDRESS must hold this pod's address"));
}

/* Threads of a gateway on Kubernetes still use libraries that exit would take down. */
static int end_run(void)
{
	if (gateway.documents)
		_exit(0);
	return 0;
}

static int gateway_command_run(const struct args *args, struct err *err)
{
	AUTO(owner_release) struct owner *owner = owner_inherit();
	bool is_background = owner != NULL, on_cluster = args_flag(args, "kubernetes");

	spec_set_text(&given_key, getenv("E2B_API_KEY"));
	unsetenv("E2B_API_KEY");
	if (!on_cluster && (args_flag(args, "store") || args_flag(args, "cpu-share")))
		return status_of(
			err_set(err, ERR_USAGE, "--store and --cpu-share need --kubernetes"));
	gateway.backend = &local_backend;
	if ((on_cluster && !read_store(args, err)) || !read_options(args, err) ||
	    (on_cluster && !join_cluster(err)) || !gateway_open(err))
		return -1;
	if (!owner && !(owner = gateway_claim(err)))
		return status_of(err->kind == ERR_CONFLICT && join_running(args, err));
	if (!is_background && args_flag(args, "detach"))
		return status_of(start_detached(args, owner, err));

	/* No name that a caller gives may mean a file where the gateway was started. */
	if (chdir("/") == 0 ? gateway_run(owner, announce, err)
			    : err_sys(err, errno, "cannot go to /"))
		return end_run();
	owner_announce(owner, NULL, err);
	return -1;
}

static int stop_run(const struct args *args, struct err *err)
{
	AUTO(strlist_release) struct strlist ids = { 0 };

	(void)args;
	if (!gateway_open(err) || !gateway_stop(err) || !record_list(&ids, err))
		return -1;
	if (ids.count)
		report_note("its sandboxes (%zu) stay, and no timeout fires until it is back; to "
			    "remove them: esq rm --force --label gateway",
			    ids.count);
	return 0;
}

/* Alone in its pod, so the gateways and the pod's own limits have judged its size. */
static int pod_run(const struct args *args, struct err *err)
{
	const char *template = args_value(args, "ready-template");

	gateway.backend = &local_backend;
	gateway.cluster.address = given_or_env(NULL, "ESQ_POD_ADDRESS");
	if (!read_options(args, err))
		return -1;
	gateway.limits.ready = 0;
	gateway.limits.cpus = gateway.limits.memory_mib = gateway.limits.total_memory_mib =
		INT32_MAX;
	return status_of(pod_serve(template ? template : BASE_TEMPLATE, err));
}

static void pass_options_on(const struct args *args, const char *names, struct strlist *words)
{
	for (size_t i = 0; i < args->given_count; i++)
		if (word_is_listed(args->given[i].opt->name, names))
			strlist_add_owned(words, given_opt_word(&args->given[i]));
}

static void read_store_variables(struct strlist *variables)
{
	if (!given_or_env(NULL, "AWS_ACCESS_KEY_ID")) {
		report_note("AWS_ACCESS_KEY_ID is not set, so make the Secret esq-store yourself");
		return;
	}
	for (const char *const *name = STRINGS(
		     "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN",
		     "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3");
	     *name; name++)
		if (given_or_env(NULL, *name))
			strlist_add_all(variables, STRINGS(*name, getenv(*name)));
}

static const char *namespace_of(const struct args *args)
{
	return args_value(args, "namespace") ? args_value(args, "namespace") : "esq";
}

static int manifests_run(const struct args *args, struct err *err)
{
	struct deployment deployment = { namespace_of(args), args_value(args, "container-image"),
					 args_value(args, "kvm-resource"), USUAL_REPLICAS,
					 .sandboxes_go_out = args_flag(args, "allow") };
	AUTO(buf_release) struct buf text = { 0 };

	if (!deployment.image) {
		err_set(err, ERR_USAGE,
			"name the image that your nodes can pull, with --container-image");
		err_hint(err, "`make image` builds it");
		return -1;
	}
	if (!read_store(args, err) || !read_options(args, err) ||
	    !read_count(args, "replicas", &deployment.replicas, err))
		return -1;
	pass_options_on(args, "allow cpus memory disk-size", &deployment.pod_words);
	strlist_add_all(&deployment.gateway_words, strlist_vector(&deployment.pod_words));
	pass_options_on(args, "ready-template", &deployment.pod_words);
	pass_options_on(args, "store cpu-share ready domain max-cpus max-memory max-timeout",
			&deployment.gateway_words);
	read_store_variables(&deployment.store_variables);
	manifests_print(&text, &deployment);
	fputs(text.data, stdout);
	strlist_release(&deployment.gateway_words);
	strlist_release(&deployment.pod_words);
	strlist_release(&deployment.store_variables);
	return 0;
}

static int forward_run(const struct args *args, struct err *err)
{
	if (!gateway_open(err))
		return -1;
	if (args_flag(args, "stop"))
		return status_of(forward_stop(err));

	AUTO(free) char *key = forward_start(namespace_of(args), DEFAULT_PORT, err);
	AUTO(free) char *url = xasprintf("http://127.0.0.1:%d", DEFAULT_PORT);
	AUTO(free) char *domain = xasprintf("localhost:%d", DEFAULT_PORT);

	if (!key)
		return -1;
	report_note("kubectl serves them at %s, until: esq gateway forward --stop", url);
	print_address(url, domain);
	print_export("E2B_API_KEY", key);
	return 0;
}

/* In a gateway's pod, the keys are the cluster's. */
static bool open_keys(struct err *err)
{
	return (!given_or_env(NULL, "ESQ_POD_ADDRESS") || secrets_open(KEY_DOCUMENTS, err)) &&
	       gateway_open(err);
}

static int key_add_run(const struct args *args, struct err *err)
{
	if (!open_keys(err))
		return -1;

	AUTO(cJSON_Delete) cJSON *description = gateway_find_running();

	return status_of(print_exports(description,
				       args->operand_count ? args->operands[0] : DEFAULT_KEY, err));
}

static int key_remove_run(const struct args *args, struct err *err)
{
	return status_of(open_keys(err) && key_remove(args->operands[0], err));
}

static int key_list_run(const struct args *args, struct err *err)
{
	AUTO(strlist_release) struct strlist names = { 0 };

	(void)args;
	if (!open_keys(err) || !key_list(&names, err))
		return -1;
	for (size_t i = 0; i < names.count; i++)
		puts(names.items[i]);
	return 0;
}

static const struct command stop_command = {
	.name = "stop",
	.summary = "End the gateway, and leave its sandboxes as they are",
	.run = stop_run,
};

static const struct command key_add_command = {
	.name = "add",
	.operands = "[NAME]",
	.max_operands = 1,
	.summary = "Make an API key, and print the export lines for it",
	.description =
		"A key sees only the sandboxes and templates of its NAME, which is\n"
		"`default` unless you give one. esq stores a hash, so it is shown only once.",
	.run = key_add_run,
};

static const struct command key_remove_command = {
	.name = "rm",
	.alias = "remove",
	.operands = "NAME",
	.min_operands = 1,
	.max_operands = 1,
	.summary = "Revoke every key of that name",
	.run = key_remove_run,
};

static const struct command key_list_command = {
	.name = "ls",
	.alias = "list",
	.summary = "List the names that have keys",
	.run = key_list_run,
};

static const struct command key_command = {
	.name = "key",
	.summary = "Add, revoke and list API keys",
	.subcommands = (const struct command *const[]){ &key_add_command, &key_remove_command,
							&key_list_command, NULL },
};

/* clang-format off */
#define ALLOW_OPTION \
	{ "allow", 0, "ORIGINS", "Let it reach these origins or presets, such as npm", \
	  .choices = PRESET_NAMES }
#define SIZE_OPTIONS \
	{ "cpus", 0, "N", "Virtual CPUs, unless the caller chooses (default 2)" }, \
	{ "memory", 'm', "SIZE", "Memory, unless the caller chooses (default 512M)" }, \
	{ "disk-size", 0, "SIZE", "Size of its sparse disk (default 32G)" }
#define MAX_SIZE_OPTIONS \
	{ "max-cpus", 0, "N", "The most CPUs of one (default 8)" }, \
	{ "max-memory", 0, "SIZE", "The most memory of one (default 8G)" }
#define MAX_TIMEOUT_OPTION { "max-timeout", 0, "TIME", "The longest timeout (default 24h)" }
#define DOMAIN_OPTION { "domain", 0, "NAME", "Clients reach it as NAME, and ports as PORT-ID.NAME" }
#define CLUSTER_OPTIONS \
	{ "store", 0, "URL", "Keep paused sandboxes and templates at this s3:// address" }, \
	{ "cpu-share", 0, "PERCENT", "A pod requests this much of its CPUs (default 25)" }
/* clang-format on */

static const struct opt_group pod_group = {
	.title = "Each sandbox",
	.makes_vm = true,
	.options =
		(const struct opt[]){
			ALLOW_OPTION,
			SIZE_OPTIONS,
			{ "ready-template", 0, "NAME",
			  "A ready pod has a VM of this (default base)" },
			{ 0 },
		},
};

static const struct command pod_command = {
	.name = "pod",
	.summary = "Hold one sandbox for a gateway on Kubernetes, which starts this",
	.groups = (const struct opt_group *const[]){ &pod_group, NULL },
	.run = pod_run,
};

static const struct command manifests_command = {
	.name = "manifests",
	.summary = "Print the objects that run a gateway on Kubernetes",
	.description = "Give them to `kubectl apply -f -`. They include a Secret with the store's\n"
		       "credentials, from the AWS_* variables.",
	.options =
		(const struct opt[]){
			{ "container-image", 0, "NAME",
			  "Where the nodes pull what `make image` built" },
			CLUSTER_OPTIONS,
			{ "namespace", 0, "NAME", "A namespace for esq alone (default esq)" },
			{ "replicas", 0, "N", "How many gateways (default 2)" },
			{ "ready", 0, "N", "Pods to keep ready (default 2)" },
			{ "kvm-resource", 0, "NAME",
			  "Use KVM, which a device plugin offers as this" },
			DOMAIN_OPTION,
			MAX_SIZE_OPTIONS,
			MAX_TIMEOUT_OPTION,
			{ 0 },
		},
	.groups = (const struct opt_group *const[]){ &pod_group, NULL },
	.run = manifests_run,
};

static const struct command forward_command = {
	.name = "forward",
	.summary = "Bring the gateways on Kubernetes to this machine, with a new key",
	.description = "It waits for them, leaves `kubectl port-forward` in the background, and\n"
		       "prints the variables that lead the SDKs there:\n"
		       "  eval \"$(esq gateway forward)\"",
	.options =
		(const struct opt[]){
			{ "namespace", 0, "NAME", "Their namespace (default esq)" },
			{ "stop", 0, NULL, "End that kubectl" },
			{ 0 },
		},
	.run = forward_run,
};

static const struct opt_group cluster_group = {
	.title = "On Kubernetes",
	.options =
		(const struct opt[]){
			{ "kubernetes", 0, NULL,
			  "Run each sandbox in a pod; see `esq gateway manifests`" },
			CLUSTER_OPTIONS,
			{ 0 },
		},
};

static const struct opt_group sandboxes_group = {
	.title = "Each sandbox",
	.makes_vm = true,
	.options =
		(const struct opt[]){
			ALLOW_OPTION,
			UPSTREAM_OPTIONS,
			{ "base-image", 0, "IMAGE",
			  "Build the template base from this (default debian)" },
			SIZE_OPTIONS,
			{ "accel", 0, "KIND", "How to run the CPUs (default auto, or ESQ_ACCEL)",
			  .choices = ACCEL_NAMES },
			{ 0 },
		},
};

static const struct opt_group limits_group = {
	.title = "Limits",
	.options =
		(const struct opt[]){
			{ "max-sandboxes", 0, "N", "How many may run at once (default 100)" },
			{ "max-stored", 0, "N",
			  "How many may exist, paused or not (default 1000)" },
			{ "ready", 0, "N",
			  "VMs to keep ready for each template in use (default 2)" },
			MAX_SIZE_OPTIONS,
			{ "total-memory", 0, "SIZE",
			  "The memory of all that run (default the host's)" },
			MAX_TIMEOUT_OPTION,
			{ 0 },
		},
};

const struct command cmd_gateway = {
	.name = "gateway",
	.summary = "Serve many sandboxes to programs, through E2B's API",
	.description =
		"E2B's SDKs for Python and JavaScript work with it unchanged. It prints the\n"
		"variables that lead them to it, with an API key:\n"
		"  eval \"$(esq gateway --detach --allow pypi)\"",
	.options =
		(const struct opt[]){
			{ "detach", 'd', NULL, "Run in the background; return once it is ready" },
			{ "port", 0, "N",
			  "Listen on this port, or any free one for 0 (default 8690)" },
			{ "listen", 0, "ADDRESS", "Listen on this address (default 127.0.0.1)" },
			DOMAIN_OPTION,
			{ "tls-cert", 0, "FILE", "Serve HTTPS with this certificate",
			  COMPLETE_FILE },
			{ "tls-key", 0, "FILE", "The private key of that certificate",
			  COMPLETE_FILE },
			{ "insecure", 0, NULL, "Serve plain HTTP on an address beyond loopback" },
			{ 0 },
		},
	.groups = (const struct opt_group *const[]){ &sandboxes_group, &limits_group,
						     &cluster_group, &store_option_group, NULL },
	.subcommands =
		(const struct command *const[]){ &stop_command, &key_command, &manifests_command,
						 &forward_command, &pod_command, NULL },
	.run = gateway_command_run,
};
