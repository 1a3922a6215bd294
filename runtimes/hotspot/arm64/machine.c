#include "runtimes/hotspot/machine.h"

void hotspot_configure_machine(struct hotspot_config *config, unsigned int release)
{
	config->bcp_slot = release == 8 ? 7 : 9;
	config->sender_sp_reg = release < 20 ? 13 : 19;
}
