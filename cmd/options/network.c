#include "cmd/options/network.h"

#include "util/report.h"
#include "util/text.h"
#include "vm/net/proxy/allow.h"

const struct opt_group network_option_group = {
	.title = "Network",
	.makes_vm = true,
	.options =
		(const struct opt[]){
			{ "allow", 0, "ORIGINS",
			  "Let the guest reach these origins or presets, such as npm",
			  .choices = PRESET_NAMES },
			{ "proxy-config", 0, "FILE", "Let the guest reach what this policy allows",
			  COMPLETE_FILE },
			{ "proxy", 0, NULL, "Run the proxy even with nothing allowed yet" },
			UPSTREAM_OPTIONS,
			{ "network", 0, "MODE", "none, or full for a NIC that no policy limits",
			  .choices = "none mounts-only full" },
			{ "publish", 'p', "[[ADDRESS:]HOST:]GUEST",
			  "Reach a port of the guest from here" },
			{ "guest-port", 'g', "[GUEST:[HOST:]]PORT",
			  "Let the guest reach one TCP service" },
			{ 0 },
		},
};

static bool read_mode(struct network_options *options, const char *mode, struct err *err)
{
	options->nic = streq(mode, "full");
	if (streq(mode, "none") && (options->proxy || options->policy_file || *options->allow)) {
		err_set(err, ERR_USAGE,
			"--network none contradicts --allow, --proxy and --proxy-config");
		return err_hint(err, "leave --network out: the proxy needs no NIC");
	}
	if (options->nic || streq(mode, "none") || streq(mode, "mounts-only") ||
	    streq(mode, "mounts_only"))
		return true;
	err_set(err, ERR_INVALID, "--network takes none or full, not '%s'", mode);
	return err_hint(err, "to reach chosen hosts only, use --allow");
}

bool network_options_from_args(struct network_options *options, const struct args *args,
			       struct err *err)
{
	const char *mode = args_value(args, "network");

	*options = (struct network_options){
		.proxy = args_flag(args, "proxy"),
		.policy_file = args_value(args, "proxy-config"),
		.allow = args_values(args, "allow"),
		.upstream_proxy = args_value(args, "upstream-proxy"),
		.upstream_ca = args_value(args, "upstream-ca"),
		.published = args_values(args, "publish"),
		.guest_ports = args_values(args, "guest-port"),
	};
	return !mode || read_mode(options, mode, err);
}

void report_last_refusal(const struct network *network)
{
	struct err cause;

	if (!network_all_succeeded(network, &cause))
		report_note("proxy: %s%s%s", cause.message, *cause.hint ? "; " : "", cause.hint);
}
