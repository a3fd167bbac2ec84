#include "cmd/options/network.h"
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
