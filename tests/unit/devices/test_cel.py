import subprocess
import sys

import pytest

from berth.model.devices import Traits, Version
from berth.plugins.devices.cel import CelSelector, SelectorError, library, selector

A = "device.attributes['gpu.example.com']"
MEMORY = "device.capacity['gpu.example.com'].memory"


def gpu(memory=80, driver="gpu.example.com", **changes):
    attributes = {
        "model": "A100-SXM4",
        "index": 3,
        "mig": False,
        "uuid": "GPU-0a1b2c3d",
        "driverVersion": Version("550.54.15+build7"),
    } | changes
    named = {f"{driver}/{name}": value for name, value in attributes.items() if value is not None}
    return Traits(
        driver=driver,
        attributes=tuple(sorted({**named, "resource.kubernetes.io/pcieRoot": "pci0"}.items())),
        capacity=((f"{driver}/memory", memory * 2**30 * 10**9),),
        shareable=False,
    )


TRUE = [
    f"device.driver == 'gpu.example.com' && {A}.index == 3 && !{A}.mig",
    "!device.allowMultipleAllocations",
    "device.attributes[device.driver].model.startsWith('A100')",
    "device.attributes['resource.kubernetes.io']['pcieRoot'] == 'pci0'",
    f"{MEMORY} == quantity('81920Mi') && {MEMORY} != quantity('80G')",
    f"{MEMORY}.compareTo(quantity('9Gi')) > 0 && {MEMORY}.isLessThan(quantity('0.1Ti'))",
    f"{MEMORY}.sub(quantity('79Gi')).add(1).asInteger() == 1073741825",
    "sign(quantity('-1m')) == -1 && !quantity('1500m').isInteger() && !isQuantity('1GB')",
    "quantity('1500m').asApproximateFloat() > 1 && 1u < 2 && -1.5 < 0",
    f"{A}.driverVersion == semver('550.54.15') && {A}.driverVersion.minor() == 54",
    f"{A}.driverVersion.isGreaterThan(semver('550.9.0'))",
    "semver('1.0.0-rc.2').isLessThan(semver('1.0.0-rc.10'))",
    "semver('1.0.0-rc.1').isLessThan(semver('1.0.0'))",
    "!isSemver('v1.02') && semver('v1.02', true) == semver('1.2.0')",
    f"cel.bind(gpu, {A}, gpu.index > 2 && has(gpu.model) && !has(gpu.profile))",
    f"{A}.?profile.orValue('none') == 'none' && {A}[?'index'].hasValue()",
    f"[?{A}.?profile, ?{A}.?index] == [3] && {{?'a': {A}.?profile, 'b': 1}}.size() == 1",
    "device.attributes['other.com'].size() == 0 && !has(device.capacity['other.com'].memory)",
    "device.attributes['other' + '.com'].size() == 0 && device.capacity.other == {}",
    "!('other.com' in device.attributes && device.attributes['other.com'].x == 1)",
    "cel.bind(all, device.attributes, !('b.com' in all) && !('x' in all['b.com']))",
    f"{A}.model.lowerAscii().split('-')[1].replace('4', '5') == 'sxm5'",
    f"'%s/%d'.format([{A}.model, {A}.index]) == ['A100-SXM4', '3'].join('/')",
    f"{A}.uuid.matches('^GPU-[0-9a-f]{{8}}$') && {A}.model.find('([A-Z])([0-9]+)') == 'A100'",
    f"{A}.model.findAll('[0-9]+') == ['100', '4'] && 'a'.find('b') == ''",
    "[1, 2, 2].isSorted() && [1, 2].sum() == 3 && [2, 1].min() == 1 && [2, 1].max() == 2",
    "[1, 2, 2].indexOf(2) == 1 && [1, 2, 2].lastIndexOf(2) == 2 && 'ab'.indexOf('b') == 1",
    "[[2], [1, 2]].flatten().distinct().sort() == [1, 2] && lists.range(3).reverse()[0] == 2",
    f"sets.contains([1, 2, 3], [{A}.index]) && !sets.intersects(['a'], ['b'])",
    f"{A}.exists(name, value, name == 'index' && value == 3)",
    "{'a': 1}.transformMap(k, v, v + 1) == {'a': 2} && [5].transformList(i, v, i) == [0]",
    "device.attributes.exists(d, device.attributes[d].exists(n, n.matches('^pcie')))",
    "[{'driver': 1}].all(device, device.driver == 1)",
    "cidr('10.0.0.0/8').containsIP('10.1.2.3') && ip('::1').isLoopback() && !isIP('1.2.3')",
    "cidr('10.1.0.0/8').masked().containsCIDR(cidr('10.2.0.0/16')) && ip.isCanonical('::1')",
    "url('https://[::1]:80/a').getHostname() == '::1' && isURL('/a') && !isURL('a/b')",
    f"{A}.profile == 'x' || true",
    " || ".join(f"{A}.index == {index}" for index in range(150)),
]


@pytest.mark.parametrize("expression", TRUE, ids=lambda text: text[:60])
def test_the_environment_is_that_of_kubernetes(expression):
    assert selector(expression).matches(gpu())
    assert not selector(f"!({expression})").matches(gpu())


def doubled(first, twice, times=28):
    return f"[{first}]" + f".map(x, {twice})" * times + ".size() > 0"


ERRORS = {
    "unknown name": (f"{A}.profile == 'x'", "^CEL runtime error: no such key: profile$"),
    "name in an unknown domain": ("device.attributes['b.com'].x", "no such key: x$"),
    "syntax": ("device.driver ==", "^CEL compile error: 1:17: Syntax error"),
    "empty": ("", "^CEL compile error"),
    "unknown function": ("url('/a').getQuery() == {}", "compile error: .*'getQuery'"),
    "quantities have no <": (f"{MEMORY} > quantity('1Gi')", "compile error: .*overload"),
    "quantity and string": (f"{MEMORY} == '80Gi'", "compile error: .*overload"),
    "version and quantity": (f"{A}.driverVersion.isLessThan({MEMORY})", "no such overload"),
    "string and int": (f"{A}.model > 1", "runtime error: no such overload"),
    "bad quantity": ("quantity('1GB').isInteger()", "runtime error: '1GB' is not a quantity"),
    "never a bool": ("device.driver", "must evaluate to bool"),
    "not a bool": (f"{A}.index", "type int could not be converted to bool"),
    "optional in a list": (f"[{A}.?index].min().hasValue()", "runtime error"),
    "optional in the result": (f"dyn({{'a': {A}.?index}})", "could not be converted to bool"),
    "too long": ("true" + " " * 11_000, "longer than 10240"),
    "too deep": ("(" * 300 + "true" + ")" * 300, "compile error"),
    "long chain": ("1" + " + 1" * 2000 + " > 0", "compile error"),
    "nested loops": ("lists.range(999).all(a, lists.range(999).all(b, a + b >= 0))", "too costly"),
    "long list": ("lists.range(900000).distinct().size() > 0", "too costly"),
    "doubling string": (doubled("'ab'", "x + x"), "too costly"),
    "doubling type": (doubled("1", "{x: x}"), "too costly"),
    "squaring string": (doubled("'aaaa'", "x.replace('a', x)", 6), "too costly"),
    "large regex": (r"lists.range(99).all(i, !'a'.matches('\\pL{400}'))", "too costly"),
    "loops over the device": (f"{A}.all(a, " * 8 + "true" + ")" * 8, "runtime error: .*too costly"),
}


@pytest.mark.parametrize(("expression", "message"), ERRORS.values(), ids=ERRORS)
def test_a_wrong_expression_fails_with_its_reason_each_time(expression, message):
    compiled = selector(expression)
    for _ in range(2):
        with pytest.raises(SelectorError, match=message):
            compiled.matches(gpu())


TOLD_APART = {
    "attribute": (f"{A}.index == 3", gpu(index=4)),
    "presence": (f"has({A}.mig)", gpu(mig=None)),
    "in": (f"'mig' in {A}", gpu(mig=None)),
    "optional": (f"{A}.?index.orValue(0) == 3", gpu(index=None)),
    "bool and int": (f"{A}.mig == false", gpu(mig=0)),
    "bool and int in a loop": (f"{A}.exists(k, v, v == false)", gpu(mig=0)),
    "capacity": (f"{MEMORY} == quantity('80Gi')", gpu(memory=40)),
    "domain": ("'gpu.example.com' in device.capacity", gpu(driver="b.com")),
    "own domain": ("device.attributes[device.driver].index == 3", gpu(index=4)),
    "bound": ("cel.bind(d, device, d.attributes['gpu.example.com'].index == 3)", gpu(index=4)),
    "computed name": (f"{A}['in' + 'dex'] == 3", gpu(index=4)),
    "through a list": (f"[{A}][0].index == 3", gpu(index=4)),
    "size": (f"{A}.size() == 5", gpu(extra=1)),
}


@pytest.mark.parametrize(("expression", "other"), TOLD_APART.values(), ids=TOLD_APART)
def test_a_result_is_not_reused_for_a_device_that_differs(expression, other):
    compiled = CelSelector(expression)
    assert [compiled.matches(each) for each in (gpu(), other, gpu())] == [True, False, True]


@pytest.mark.parametrize(
    "expression",
    [
        f"{A}.index == 1 && {MEMORY}.isGreaterThan(quantity('1Gi'))",
        f"cel.bind(gpu, {A}, gpu.?index.orValue(0) == 1)",
        "device.driver in device.attributes && device.attributes[device.driver].index == 1",
    ],
)
def test_devices_alike_in_what_is_read_are_evaluated_once(expression, monkeypatch):
    evaluated = []
    program = library.program

    def counting(tree):
        run = program(tree)
        return lambda device: evaluated.append(device) or run(device)

    monkeypatch.setattr(library, "program", counting)
    compiled = CelSelector(expression)
    assert sum(compiled.matches(gpu(uuid=f"GPU-{n}", index=n % 2)) for n in range(100)) == 50
    assert len(evaluated) == 2


def test_the_library_is_loaded_only_for_a_selector():
    code = "import sys, berth.plugins.devices.cel; assert 'cel_expr_python' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
