"""dfatool on the DBMS model. It learns from traces that the model itself lists.

It predicts calls and arguments only, so it has less to do than the other peers. Its sizes are not
exact, so only its call sequences are compared.
"""

import itertools
import sys

import pimfast
from bench import dbms

TRAINING = ((1, 2, 3, 4), (2**16, 2**18, 2**20, 2**22), dbms.OPERATIONS, (0, 1), (0, 1))


def learn_peer(folder):
    """Return a function from a workload to the sites and arguments of its calls."""
    sys.path.insert(0, str(folder / "bin"))
    from dfatool.behaviour import SDKBehaviourModel
    from dfatool.loader import Logfile
    from dfatool.model import AnalyticModel
    from dfatool.utils import observations_to_by_name, param_dict_to_list

    runs = (dict(zip(dbms.PARAMETERS, run, strict=True)) for run in itertools.product(*TRAINING))
    log = pimfast.list_calls(dbms.model(), list(runs))
    automaton = SDKBehaviourModel(*Logfile().load(log, is_trace=True))
    sites, parameters = observations_to_by_name(automaton.meta_observations)
    argument, _ = AnalyticModel(sites, parameters).get_fitted()

    def peer(workload):
        calls = []
        for site, state in automaton.get_trace("DBMS", workload)[1:-1]:
            values = param_dict_to_list(state, parameters)
            calls.append(
                (site, [argument(site, a, param=values) for a in sites[site]["attributes"]])
            )
        return calls

    return peer


def check_sequences(peer, workloads):
    expected = []
    for line in pimfast.list_calls(dbms.model(), workloads):
        if line.startswith("[>>]"):
            expected.append([])
        elif line.startswith("[::]"):
            expected[-1].append(line.removeprefix("[::] ").partition(" |")[0])
    for workload, sites in zip(workloads, expected, strict=True):
        assert [site for site, _ in peer(workload)] == sites, workload
