CREATE SCHEMA metacore;
CREATE TABLE metacore.head (
    format integer NOT NULL,
    seq bigint NOT NULL,
    hash text NOT NULL
);
CREATE TABLE metacore.headings (
    id bigint NOT NULL,
    repo text NOT NULL,
    words tsvector NOT NULL
);
CREATE TABLE metacore.history (
    task bigint NOT NULL,
    seq bigint NOT NULL
);
CREATE TABLE metacore.keys (
    key text NOT NULL,
    fingerprint text NOT NULL,
    task bigint NOT NULL,
    at bigint NOT NULL
);
CREATE TABLE metacore.letters (
    id bigint NOT NULL,
    class text NOT NULL,
    "json" text NOT NULL
);
CREATE SEQUENCE metacore.letters_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE metacore.letters_id_seq OWNED BY metacore.letters.id;
CREATE TABLE metacore.listings (
    id bigint NOT NULL,
    state text NOT NULL,
    since bigint NOT NULL
);
CREATE TABLE metacore.log (
    seq bigint NOT NULL,
    entry text NOT NULL,
    hash text NOT NULL
);
CREATE TABLE metacore.pages (
    task bigint NOT NULL,
    name text NOT NULL,
    upto bigint NOT NULL,
    "json" text NOT NULL
);
CREATE TABLE metacore.records (
    kind text NOT NULL,
    key text NOT NULL,
    "json" text NOT NULL,
    seq bigint NOT NULL
);
CREATE TABLE metacore.tasks (
    id bigint NOT NULL,
    state text NOT NULL,
    live boolean NOT NULL,
    active boolean NOT NULL,
    "json" text NOT NULL,
    seq bigint NOT NULL
);
ALTER TABLE ONLY metacore.letters ALTER COLUMN id SET DEFAULT nextval('metacore.letters_id_seq'::regclass);
COPY metacore.head (format, seq, hash) FROM stdin;
1	89	5a5f6f134d747327a51efe16db853b3e190bf528cd76ae78fadd90df898f65c7
\.
COPY metacore.headings (id, repo, words) FROM stdin;
1	app	'a' 'add' 't1' 'work'
2	app	'a' 'add' 't2' 'work'
3	app	'a' 'add' 't3' 'work'
4	app	'a' 'add' 't4' 'work'
5	app	'a' 'add' 't5' 'work'
\.
COPY metacore.history (task, seq) FROM stdin;
1	2
1	3
1	4
1	6
1	7
1	8
1	9
1	10
1	11
1	12
1	13
1	14
1	15
1	16
1	18
1	19
2	20
2	21
2	22
2	23
2	24
2	25
2	26
2	27
2	28
2	29
2	30
2	31
2	32
2	33
2	34
3	35
3	36
3	37
3	38
3	39
3	40
3	41
3	42
3	43
3	44
3	45
3	46
3	47
3	48
3	49
3	50
3	51
3	52
3	53
3	54
3	55
3	56
3	57
3	58
3	59
3	60
3	61
3	62
3	63
3	64
3	65
3	66
3	67
3	68
3	69
3	70
3	71
3	72
3	73
3	74
3	75
3	76
3	77
3	78
3	79
3	80
3	81
3	82
4	83
4	85
5	84
3	87
2	88
\.
COPY metacore.keys (key, fingerprint, task, at) FROM stdin;
\.
COPY metacore.letters (id, class, "json") FROM stdin;
1	operator	{"caller":"operator","letter":{"id":"","at":1798907738225,"from":"operator","to":"event","event":{"type":"cancel","task_id":"t4"},"whole":true,"errors":["task t4 is CANCELLED, so it cannot be cancelled"]}}
\.
COPY metacore.listings (id, state, since) FROM stdin;
1	MERGED	1798907738039
2	HUMAN_REQUIRED	1798907738095
3	HUMAN_REQUIRED	1798907738197
4	CANCELLED	1798907738223
5	DISPATCHED	1798907738218
\.
COPY metacore.log (seq, entry, hash) FROM stdin;
1	{"at":1798907737974,"event":{"type":"rulebook_pinned","rulebook":{"id":"785be35543c064c10d8417b7411e5d82","rules":{"setup":null,"setup_inputs":[],"keep":[],"protected":[],"gates":{},"policy":{"auto_merge_threshold":0.85,"max_rework":3,"max_auto_lines":400,"hitl":false},"limits":{"node_visits":10,"cost_usd":20.0,"tokens":10000000},"watchdog":{"stall":"2m","deadline":"1h"}}}}}	5cbd58059fa9fa9b58de61f0507fcabb9294a15e9d21594e44202e3e0b421fbe
2	{"at":1798907737974,"by":"operator","task":"t1","event":{"type":"submitted","spec":{"repo":"app","lane":{"source":"app","target":"main"},"branch":"work/t1","prompt":"Add a","map":"direct","worker":"mock"},"scope":["src"],"rulebook":"785be35543c064c10d8417b7411e5d82","base":"0000000000000000000000000000000000000000","node":"implementer"}}	077d422bf9588fc95127c87927f3e326934d106e1c25d8022d3ee4e062b88c5f
3	{"at":1798907737983,"task":"t1","event":{"type":"base_taken","base":"0000000000000000000000000000000000000000"}}	6ceab607c6ff5d55ec1e0c10fd56dd42659cb5a653ae0e38dd4c96e0e7d3ca39
4	{"at":1798907737983,"task":"t1","event":{"type":"dispatch_opened","dispatch":{"id":"t1.1","seat":{"node":{"map":"direct","node":"implementer","writes":true}},"agent":"implementer","worker":"mock","cause":"arrived"}}}	6e8926e3243ed32ef7b9fb556d0794ce025c5496de5ae20941c2c12199db4b0e
5	{"at":1798907737986,"event":{"type":"prompt_recorded","text":"You are the implementer. Make the change that the task asks for, completely, and nothing else.\\n\\n- Read the code around the change first, and follow its conventions.\\n- Fix causes, not symptoms. The code must be right for every valid input, not only for the ones in the tests.\\n- Where tests for this task are already written, they are the specification: make them pass without editing them.\\n  Otherwise add tests for what you change, if your scope has room for them.\\n- Leave no scratch files, debugging output or unrelated clean-up behind."}}	e38ebbfe3911f372c3e085ee8c7d9b94b5837023fcb3462f1d54abefc8e62dbd
6	{"at":1798907737986,"task":"t1","event":{"type":"workspace_lent","prompt_version":"37c560ba676fd844f668d68067537681"}}	0b9ccef193e3ae6ae48f4611f91babd2a6a995b0345af9e835201a46ff168442
7	{"at":1798907737998,"task":"t1","event":{"type":"turn_ended"}}	67610413c1e51f2d9736833dc2daa080042a64a3507807186db3550b08cab097
8	{"at":1798907738011,"task":"t1","event":{"type":"snapshot_taken","snapshot":{"base":"0000000000000000000000000000000000000000","commit":"0100000000000000000000000000000000000000"}}}	51ac8d5efed990f9b3615f44da74fe5785ceaedfbdbb7693e0e09fc229e34355
9	{"at":1798907738011,"task":"t1","event":{"type":"workspace_returned"}}	5a1d533cf696b87c217b1dcc20b8327d08445e2002b820ab459fe8ff9a6e766d
10	{"at":1798907738011,"task":"t1","event":{"type":"landed","ending":{"moved":"review"}}}	194990b881950f8a6636c4352842be7ddaf58e9fdd13748defc06abb5015610b
11	{"at":1798907738011,"task":"t1","event":{"type":"patch_entered","commit":"0100000000000000000000000000000000000000"}}	148bb44fffc6b0830b64c7de13500a2cf334e968bfc0255a188c2f29b84162b7
12	{"at":1798907738019,"task":"t1","event":{"type":"gates_measured","commit":"0100000000000000000000000000000000000000","results":[{"name":"scope","outcome":"pass","summary":"1 path changed, all in scope"},{"name":"protected","outcome":"pass","summary":"no protected path changed"},{"name":"tests","outcome":"pass","summary":"1 passed and 0 failed, as claimed"},{"name":"test-integrity","outcome":"pass","summary":"a mock repo does not measure this"}]}}	471c12a646eb83ef409c02cad174df07bae59fde08cf29a5a95918322aa6c5ef
13	{"at":1798907738019,"task":"t1","event":{"type":"review_opened","changed_lines":1}}	d133689e22829b7a1fe6d25c4eedc09abe20ba92338bb7c496dd9a07d546774f
14	{"at":1798907738026,"task":"t1","event":{"type":"judged","commit":"0100000000000000000000000000000000000000","judgement":{"verdict":"APPROVE","confidence":0.95,"reasons":["1 changed line"],"arbiter":"rules"}}}	5f12f3a0f619042744163bb12095f96fd8fdc62d33338469ef7f416bd20eefd6
15	{"at":1798907738026,"task":"t1","event":{"type":"approved","commit":"0100000000000000000000000000000000000000","approver":"arbiter","waivers":[]}}	9ea78d629704291bc7072cfae51ed751cc527ad80d1f23ae3013bed61090d293
16	{"at":1798907738026,"task":"t1","event":{"type":"scored","uses":[{"agent":"implementer","version":"37c560ba676fd844f668d68067537681","cost_usd":0.0}],"first_pass":true,"held":false}}	6be5da0679378be146f60723425b1ad81333d3b1ba9810a944afe4c9872c5aef
17	{"at":1798907738033,"event":{"type":"candidate_passed","lane":{"source":"app","target":"main"},"tip":"0000000000000000000000000000000000000000","candidate":"0100000000000000000000000000000000000000","rulebook":"785be35543c064c10d8417b7411e5d82","results":[{"name":"protected","outcome":"pass","summary":"no protected path changed"},{"name":"tests","outcome":"pass","summary":"1 passed and 0 failed, as claimed"},{"name":"test-integrity","outcome":"pass","summary":"a mock repo does not measure this"}]}}	01bed3702000afa732a643f80d0bb84f8e3d625e32b3d86bae354cabed21ec45
18	{"at":1798907738033,"task":"t1","event":{"type":"merge_started","intent":{"from":"0000000000000000000000000000000000000000","to":"0100000000000000000000000000000000000000","commit":"0100000000000000000000000000000000000000"}}}	e40a491201eb9d06e9e5a5bbdf2718a4ab2b697bbce167f1eb0cae4bbf65e44e
19	{"at":1798907738039,"task":"t1","event":{"type":"merged","commit":"0100000000000000000000000000000000000000"}}	89ead05ce5b01ec0bfa1d3e12bc9ebe6baf5c841d80ac334ccb040285a4c61d2
20	{"at":1798907738044,"by":"operator","task":"t2","event":{"type":"submitted","spec":{"repo":"app","lane":{"source":"app","target":"main"},"branch":"work/t2","prompt":"Add a","map":"direct","worker":"mock","hitl":true},"scope":["src"],"rulebook":"785be35543c064c10d8417b7411e5d82","base":"0000000000000000000000000000000000000000","node":"implementer"}}	603951d8779520d6594a117f4c0c5bdb58e64bbcf998463b08d7f9ebb933f1bc
21	{"at":1798907738049,"task":"t2","event":{"type":"base_taken","base":"0000000000000000000000000000000000000000"}}	041bf74cc7210ce4dc14b7af71771bc9b3c95194ae4d2d622f6e1ca91c58bc1c
22	{"at":1798907738049,"task":"t2","event":{"type":"dispatch_opened","dispatch":{"id":"t2.1","seat":{"node":{"map":"direct","node":"implementer","writes":true}},"agent":"implementer","worker":"mock","cause":"arrived"}}}	8e00928cbd7103654c2bec95ee7f6da3cb605c0b9351f16140325afbb577730c
23	{"at":1798907738055,"task":"t2","event":{"type":"workspace_lent","prompt_version":"37c560ba676fd844f668d68067537681"}}	16bd407589142a99015772525f8d2a59664ebc881ba4cd9f360e1e587a433710
24	{"at":1798907738061,"task":"t2","event":{"type":"turn_ended"}}	c3a19c97c7911e8a199975bba92b0e4c6dbffe10c43de06da8d4963a253b477d
25	{"at":1798907738082,"task":"t2","event":{"type":"snapshot_taken","snapshot":{"base":"0000000000000000000000000000000000000000","commit":"0200000000000000000000000000000000000000"}}}	6014112e6e5cde47d2521320b8a49520e0644c1bbd7996fddc448bbb6561937b
26	{"at":1798907738082,"task":"t2","event":{"type":"workspace_returned"}}	3bd32d292f958f4f3104a62b8a56f622898bf308c58098f93652865099d9ec59
27	{"at":1798907738082,"task":"t2","event":{"type":"landed","ending":{"moved":"review"}}}	791d428c04b5c4f64f167bcc0c4c8af287a4216087848cf6c4a3e47d0fe62fd3
28	{"at":1798907738082,"task":"t2","event":{"type":"patch_entered","commit":"0200000000000000000000000000000000000000"}}	6265c2ec170ca6185eb360b9ff5f57a3117535ee45dab82263ab656d3899d037
29	{"at":1798907738090,"task":"t2","event":{"type":"gates_measured","commit":"0200000000000000000000000000000000000000","results":[{"name":"scope","outcome":"pass","summary":"1 path changed, all in scope"},{"name":"protected","outcome":"pass","summary":"no protected path changed"},{"name":"tests","outcome":"pass","summary":"1 passed and 0 failed, as claimed"},{"name":"test-integrity","outcome":"pass","summary":"a mock repo does not measure this"}]}}	7a3cc53689250f101be7e11b2ca9265402408fe25ef92bfc83801042c2fb6df7
30	{"at":1798907738090,"task":"t2","event":{"type":"review_opened","changed_lines":1}}	8fb3227cf80aa865b1cc407a9509ff07f5b68a0f61d9d80a79f96a69e063d510
31	{"at":1798907738095,"task":"t2","event":{"type":"judged","commit":"0200000000000000000000000000000000000000","judgement":{"verdict":"APPROVE","confidence":0.95,"reasons":["1 changed line"],"arbiter":"rules"}}}	53e2d7ee73dca1578b7c64039a995a02ff77136bf4dca564a898a7a7ba15dc2a
32	{"at":1798907738095,"task":"t2","event":{"type":"held","hold":{"kind":"hitl","cause":"Every gate passed, and human-in-the-loop mode asks for a person's approval"}}}	6d94483a4c57d356ba16ad9ef5dc1e7a974eb48cb3201dc6272f89dd2c39ead1
33	{"at":1798907738095,"task":"t2","event":{"type":"scored","uses":[{"agent":"implementer","version":"37c560ba676fd844f668d68067537681","cost_usd":0.0}],"first_pass":true,"held":false}}	90ee3e6f8d5e584111484ab4c1ef57bfd6ce5a0af42f05bb96685300b45ee36d
34	{"at":1798907738102,"task":"t2","event":{"type":"offered","offer":{"commit":"0200000000000000000000000000000000000000","branch":{"Err":"a mock repo has no branches"}}}}	322b4c43cc381a9e94458f46ef2cf0d990079662c7543fe71cb77304297cbb75
35	{"at":1798907738115,"by":"operator","task":"t3","event":{"type":"submitted","spec":{"repo":"app","lane":{"source":"app","target":"main"},"branch":"work/t3","prompt":"Add a","map":"direct","worker":"mock"},"scope":["docs"],"rulebook":"785be35543c064c10d8417b7411e5d82","base":"0000000000000000000000000000000000000000","node":"implementer"}}	30f9c4d84742f230ce08ab235d3aa64133d6b82e810df76aa75fc2088bfebf07
36	{"at":1798907738122,"task":"t3","event":{"type":"base_taken","base":"0000000000000000000000000000000000000000"}}	a785466a03823627b6f98e53143bbcc34c8401b81f1bc2510525ad558b9031b4
37	{"at":1798907738122,"task":"t3","event":{"type":"dispatch_opened","dispatch":{"id":"t3.1","seat":{"node":{"map":"direct","node":"implementer","writes":true}},"agent":"implementer","worker":"mock","cause":"arrived"}}}	748768e4dae8db42cb18a9daeec122122aa75280cccb01748e7e1ddbed9a79ec
38	{"at":1798907738127,"task":"t3","event":{"type":"workspace_lent","prompt_version":"37c560ba676fd844f668d68067537681"}}	8852e7eadf1e2009be16ab39ea1d70a462ff09733f53a546c31da04ef003b6ef
39	{"at":1798907738135,"task":"t3","event":{"type":"turn_ended"}}	c0fe5440274dc109f080b909eb8416a4d673782d0d5b46eb35a439a28534bd7a
40	{"at":1798907738142,"task":"t3","event":{"type":"snapshot_taken","snapshot":{"base":"0000000000000000000000000000000000000000","commit":"0300000000000000000000000000000000000000"}}}	47efa4ddf164d387750cb7564849c8541ba5306795d159ae0f1513e9fc5ebaa0
41	{"at":1798907738142,"task":"t3","event":{"type":"workspace_returned"}}	09d4989475413a7b5665ea98e3242da2360a49806d7323d87ed10571a4b4088d
42	{"at":1798907738142,"task":"t3","event":{"type":"landed","ending":{"moved":"review"}}}	a864508a8d431fe4787e57d8fb0a2f5f594a07ee9922815817a9150277f844d9
43	{"at":1798907738142,"task":"t3","event":{"type":"patch_entered","commit":"0300000000000000000000000000000000000000"}}	42cc292a205018e25567c43a46d910caaf962a4f6bd33d1c2346bc7740f513d6
44	{"at":1798907738144,"task":"t3","event":{"type":"gates_measured","commit":"0300000000000000000000000000000000000000","results":[{"name":"scope","outcome":"fail","summary":"undo the changes to these paths; the scope is docs","findings":[{"subject":"src/a.py","message":"changed outside the scope"}]},{"name":"protected","outcome":"pass","summary":"no protected path changed"},{"name":"tests","outcome":"pass","summary":"1 passed and 0 failed, as claimed"},{"name":"test-integrity","outcome":"pass","summary":"a mock repo does not measure this"}]}}	f59392b899ea50bb862920afd4590e539ac23dabec161b5ace2642812ea15cc0
45	{"at":1798907738144,"task":"t3","event":{"type":"review_opened","changed_lines":1}}	eb27b61b934f1c60d7dd1b567fed1a4e57369924e46951c887c06f40a309d2a4
46	{"at":1798907738144,"task":"t3","event":{"type":"judged","commit":"0300000000000000000000000000000000000000","judgement":{"verdict":"REWORK","confidence":1.0,"reasons":["scope: undo the changes to these paths; the scope is docs"],"rework_instructions":"Make the failing gates pass.","arbiter":"rules"}}}	e7f4adea54d0e6d94cd69b165532ac285d6a3849d323b08b5dc2b9fe3b537c37
47	{"at":1798907738144,"task":"t3","event":{"type":"rework_counted"}}	21d38415296f8b7c073f67c4d13d21f0aab0ce58188dfb291a1b7f15c03551a8
48	{"at":1798907738144,"task":"t3","event":{"type":"dispatch_opened","dispatch":{"id":"t3.2","seat":{"node":{"map":"direct","node":"implementer","writes":true}},"agent":"implementer","worker":"mock","cause":{"verdict":{"instructions":"Make the failing gates pass.","red":[{"name":"scope","outcome":"fail","summary":"undo the changes to these paths; the scope is docs","findings":[{"subject":"src/a.py","message":"changed outside the scope"}]}]}},"found":{"base":"0000000000000000000000000000000000000000","commit":"0300000000000000000000000000000000000000"}}}}	079da685a76a7ce4787d9af1f3ce0ab87e62be155e570d7dc440080b96ecfb68
49	{"at":1798907738151,"task":"t3","event":{"type":"workspace_lent","prompt_version":"37c560ba676fd844f668d68067537681"}}	76572fe07b782123129182065ca1340b4dfad905326f1246ae24c242b21f5075
50	{"at":1798907738156,"task":"t3","event":{"type":"turn_ended"}}	0ec4e26540701edf82de644c8b6e01b92e2c16eaca2bff7bc8d74dd82aadaef6
51	{"at":1798907738158,"task":"t3","event":{"type":"snapshot_taken","snapshot":{"base":"0000000000000000000000000000000000000000","commit":"0400000000000000000000000000000000000000"}}}	051eec57038eff60c54e751d1f8676b9ae2632ee71312ae2309196344577b2a6
52	{"at":1798907738158,"task":"t3","event":{"type":"workspace_returned"}}	2205ae8e65a5fac514eabeec846086b48cddb6e23fad0eae5f5fe1a74c6aa461
53	{"at":1798907738158,"task":"t3","event":{"type":"landed","ending":{"moved":"review"}}}	61de95d2119e437b7fc43244b18704fe502af1deb2cd0cb2a3f7cbbe7c58624e
54	{"at":1798907738158,"task":"t3","event":{"type":"patch_entered","commit":"0400000000000000000000000000000000000000"}}	bd3771853c19f7173bcfb54a42504f9b64659fba949d0d34458019a4e6aa5253
55	{"at":1798907738166,"task":"t3","event":{"type":"gates_measured","commit":"0400000000000000000000000000000000000000","results":[{"name":"scope","outcome":"fail","summary":"undo the changes to these paths; the scope is docs","findings":[{"subject":"src/a.py","message":"changed outside the scope"}]},{"name":"protected","outcome":"pass","summary":"no protected path changed"},{"name":"tests","outcome":"pass","summary":"1 passed and 0 failed, as claimed"},{"name":"test-integrity","outcome":"pass","summary":"a mock repo does not measure this"}]}}	9408ba925505bb8ae429bf7456834678956033286c496ad3d35cb2ae00fa145f
56	{"at":1798907738166,"task":"t3","event":{"type":"review_opened","changed_lines":1}}	1f9ada7ab1e1fe10c1e6b6a0848342d1b4eb2a3d335815c34b420d1e6b933c55
57	{"at":1798907738166,"task":"t3","event":{"type":"judged","commit":"0400000000000000000000000000000000000000","judgement":{"verdict":"REWORK","confidence":1.0,"reasons":["scope: undo the changes to these paths; the scope is docs"],"rework_instructions":"Make the failing gates pass.","arbiter":"rules"}}}	5e34208f69ef1f898822608c192d29ff56cd2d2ae5bbb0daa919dfd6e3705e0e
58	{"at":1798907738166,"task":"t3","event":{"type":"rework_counted"}}	0187c98859474ae16162f54634355c1ea59999323e0ddfdcf6451aec29226464
59	{"at":1798907738166,"task":"t3","event":{"type":"dispatch_opened","dispatch":{"id":"t3.3","seat":{"node":{"map":"direct","node":"implementer","writes":true}},"agent":"implementer","worker":"mock","cause":{"verdict":{"instructions":"Make the failing gates pass.","red":[{"name":"scope","outcome":"fail","summary":"undo the changes to these paths; the scope is docs","findings":[{"subject":"src/a.py","message":"changed outside the scope"}]}]}},"found":{"base":"0000000000000000000000000000000000000000","commit":"0400000000000000000000000000000000000000"}}}}	0190cbd24bdaf3dc62c50720c339b739d3594f614d27c0b4d28e533616131807
60	{"at":1798907738170,"task":"t3","event":{"type":"workspace_lent","prompt_version":"37c560ba676fd844f668d68067537681"}}	7a5783e6718f228135b9b2c4f336be691c7e0221527b79d4ccb5ca9c8d63a316
61	{"at":1798907738173,"task":"t3","event":{"type":"turn_ended"}}	08e29647264bf0e2985fa8adc1101bc74207b7d88683402ba6c79a4ffa3078e1
62	{"at":1798907738174,"task":"t3","event":{"type":"snapshot_taken","snapshot":{"base":"0000000000000000000000000000000000000000","commit":"0500000000000000000000000000000000000000"}}}	75bbbb914241e4bc78409c2ed1490f9212370c6741fda03da7393cc54346fa14
63	{"at":1798907738174,"task":"t3","event":{"type":"workspace_returned"}}	a85b13419a2e3cb48bb40463275527adfa87b3203a73bed4f44085a980112a8c
64	{"at":1798907738174,"task":"t3","event":{"type":"landed","ending":{"moved":"review"}}}	2c1babe2e3322eb5f16dd2ad468066c34fb56b55fc32eb10d57146e500e2e403
65	{"at":1798907738174,"task":"t3","event":{"type":"patch_entered","commit":"0500000000000000000000000000000000000000"}}	cc8899b2241c7d03f1cef66f5e8c662994b81764defac53fb8779b3e99c8bb03
66	{"at":1798907738180,"task":"t3","event":{"type":"gates_measured","commit":"0500000000000000000000000000000000000000","results":[{"name":"scope","outcome":"fail","summary":"undo the changes to these paths; the scope is docs","findings":[{"subject":"src/a.py","message":"changed outside the scope"}]},{"name":"protected","outcome":"pass","summary":"no protected path changed"},{"name":"tests","outcome":"pass","summary":"1 passed and 0 failed, as claimed"},{"name":"test-integrity","outcome":"pass","summary":"a mock repo does not measure this"}]}}	11311a4cf19c798cdb7c541293e36f78ac1f0994ea5dc995fe6412bcc4a42491
67	{"at":1798907738180,"task":"t3","event":{"type":"review_opened","changed_lines":1}}	1cc16960438691dee501eaad18b804560cd499087b632991a8cc1181d76e7550
68	{"at":1798907738180,"task":"t3","event":{"type":"judged","commit":"0500000000000000000000000000000000000000","judgement":{"verdict":"REWORK","confidence":1.0,"reasons":["scope: undo the changes to these paths; the scope is docs"],"rework_instructions":"Make the failing gates pass.","arbiter":"rules"}}}	d1e4c62289e2597b2d9d0f281013d320a059e426eb08c5bb7a9fd4acb5a2f7e5
69	{"at":1798907738180,"task":"t3","event":{"type":"rework_counted"}}	40cf30d5483841d8a28b552cfaf288154e5fb4b0d092855cabccfcd68200fdbb
70	{"at":1798907738180,"task":"t3","event":{"type":"dispatch_opened","dispatch":{"id":"t3.4","seat":{"node":{"map":"direct","node":"implementer","writes":true}},"agent":"implementer","worker":"mock","cause":{"verdict":{"instructions":"Make the failing gates pass.","red":[{"name":"scope","outcome":"fail","summary":"undo the changes to these paths; the scope is docs","findings":[{"subject":"src/a.py","message":"changed outside the scope"}]}]}},"found":{"base":"0000000000000000000000000000000000000000","commit":"0500000000000000000000000000000000000000"}}}}	4ebdeb409d46a947a13700549cf6bbaef640516c218d4286ec98135474cf43a4
71	{"at":1798907738182,"task":"t3","event":{"type":"workspace_lent","prompt_version":"37c560ba676fd844f668d68067537681"}}	20ba8459ada78da67cc84f174ebbaa31a5d926ef5eedd5ffcb726e924a65571a
72	{"at":1798907738185,"task":"t3","event":{"type":"turn_ended"}}	a69065df8df8e2fff46908337c15b2a95186be8088a6d42a350197a5b7f059ab
73	{"at":1798907738192,"task":"t3","event":{"type":"snapshot_taken","snapshot":{"base":"0000000000000000000000000000000000000000","commit":"0600000000000000000000000000000000000000"}}}	7852e14f7c80c50b1aded96e3c67620dbd03a7cde4180f6bafb79d9d5657dc3e
74	{"at":1798907738192,"task":"t3","event":{"type":"workspace_returned"}}	90648cd1d1964dde1d2d8ea6bf683f2ea46d0c45b1ec2a795320c8043aae9cbc
75	{"at":1798907738192,"task":"t3","event":{"type":"landed","ending":{"moved":"review"}}}	24617305002341462e996ddadd1ef97186bb4eec81f383c4f4ff803a87d27874
76	{"at":1798907738192,"task":"t3","event":{"type":"patch_entered","commit":"0600000000000000000000000000000000000000"}}	5d934fa4d8471cb5e9a042c039b29aca0d7b04e09699db892e3a23512a71526d
77	{"at":1798907738197,"task":"t3","event":{"type":"gates_measured","commit":"0600000000000000000000000000000000000000","results":[{"name":"scope","outcome":"fail","summary":"undo the changes to these paths; the scope is docs","findings":[{"subject":"src/a.py","message":"changed outside the scope"}]},{"name":"protected","outcome":"pass","summary":"no protected path changed"},{"name":"tests","outcome":"pass","summary":"1 passed and 0 failed, as claimed"},{"name":"test-integrity","outcome":"pass","summary":"a mock repo does not measure this"}]}}	9f95666e5274f2ab5f1f4cbaa7322a85b5decb0f4cc1fb86324f57d0f86af475
78	{"at":1798907738197,"task":"t3","event":{"type":"review_opened","changed_lines":1}}	ddc870640cccdd3f69ddca78d9551902f93b825ec857474c379836ca9df13989
79	{"at":1798907738197,"task":"t3","event":{"type":"judged","commit":"0600000000000000000000000000000000000000","judgement":{"verdict":"REWORK","confidence":1.0,"reasons":["scope: undo the changes to these paths; the scope is docs"],"rework_instructions":"Make the failing gates pass.","arbiter":"rules"}}}	c7924a35ca8523c2a45a5d37472c83acffac32665a6597e3134897d85948d29a
80	{"at":1798907738197,"task":"t3","event":{"type":"held","hold":{"kind":"rework-limit","cause":"After 3 reworks, which is `max_rework`: `scope` failed on src/a.py"}}}	5861eda9e4c8ed58a54744fae92a0e79c246bee542f8456e2d6a731accd506b0
81	{"at":1798907738197,"task":"t3","event":{"type":"scored","uses":[{"agent":"implementer","version":"37c560ba676fd844f668d68067537681","cost_usd":0.0}],"first_pass":false,"held":true}}	2b8e86668f58b59f9c865cf02f5e30d8301b86329a08a1bafdf85d6654e5af98
82	{"at":1798907738204,"task":"t3","event":{"type":"offered","offer":{"commit":"0600000000000000000000000000000000000000","branch":{"Err":"a mock repo has no branches"}}}}	20c1a4fa8ac856b29afbc996672e2d1b384e81bd90893266301ae0bc04259121
83	{"at":1798907738212,"by":"operator","task":"t4","event":{"type":"submitted","spec":{"repo":"app","lane":{"source":"app","target":"main"},"branch":"work/t4","prompt":"Add a","map":"direct","worker":"external"},"scope":["src"],"rulebook":"785be35543c064c10d8417b7411e5d82","base":"0000000000000000000000000000000000000000","node":"implementer"}}	ac0431326de18ae17214a863c9d5d5898747dd161a1cc4662510b6c095a65a0f
84	{"at":1798907738218,"by":"operator","task":"t5","event":{"type":"submitted","spec":{"repo":"app","lane":{"source":"app","target":"main"},"branch":"work/t5","prompt":"Add a","map":"direct","worker":"external"},"scope":["src"],"rulebook":"785be35543c064c10d8417b7411e5d82","base":"0000000000000000000000000000000000000000","node":"implementer"}}	4a3197094f6b7bdea8f4631904de03dc5c9e56ae8253abe5115ab68c91d57240
85	{"at":1798907738223,"by":"operator","task":"t4","event":{"type":"cancelled","reason":"the operator cancelled it"}}	e809e58288737c6f6b8b4daacfbfd0af771177c1341dfc6d048b96a96cc0fc04
86	{"at":1798920749693,"event":{"type":"node_joined","node":"382b29b4fb47","host":"node","hub_id":"0a3eb9fb184c"}}	c012e408f82f505d435e76983979ad4aae5fb509a700fc6557011aa932b1dd32
87	{"at":1798920749706,"task":"t3","event":{"type":"assigned","node":"382b29b4fb47"}}	bd1245955ed24309a4d80905a85423d13bac1e1c24c489834c24da8eb592ecfd
88	{"at":1798920749715,"task":"t2","event":{"type":"assigned","node":"382b29b4fb47"}}	7d5a1d7733a86a4e85ab855c9ec9f68667cbd7036758f9107d7e11f68f745214
89	{"at":1798920749787,"event":{"type":"node_left","node":"382b29b4fb47"}}	5a5f6f134d747327a51efe16db853b3e190bf528cd76ae78fadd90df898f65c7
\.
COPY metacore.pages (task, name, upto, "json") FROM stdin;
\.
COPY metacore.records (kind, key, "json", seq) FROM stdin;
rulebook	785be35543c064c10d8417b7411e5d82	{"id":"785be35543c064c10d8417b7411e5d82","rules":{"setup":null,"setup_inputs":[],"keep":[],"protected":[],"gates":{},"policy":{"auto_merge_threshold":0.85,"max_rework":3,"max_auto_lines":400,"hitl":false},"limits":{"node_visits":10,"cost_usd":20.0,"tokens":10000000},"watchdog":{"stall":"2m","deadline":"1h"}}}	85
prompt	37c560ba676fd844f668d68067537681	"You are the implementer. Make the change that the task asks for, completely, and nothing else.\\n\\n- Read the code around the change first, and follow its conventions.\\n- Fix causes, not symptoms. The code must be right for every valid input, not only for the ones in the tests.\\n- Where tests for this task are already written, they are the specification: make them pass without editing them.\\n  Otherwise add tests for what you change, if your scope has room for them.\\n- Leave no scratch files, debugging output or unrelated clean-up behind."	85
lessons	app	{"labels":[],"to_review":[],"agents":{"implementer":{"versions":{"37c560ba676fd844f668d68067537681":{"tasks":3,"first_passes":2,"reworks":3,"holds":1,"cost_usd":0.0}},"canary":null,"promoted":null}}}	85
beat	382b29b4fb47	1798920749666	0
board		{"repos":{},"targets":[{"source":"app","target":"main"}],"tokens":{},"queue_paused":false,"spend":{"day":0,"usage":{"input_tokens":0,"output_tokens":0,"cost_usd":0.0},"forgiven":{"input_tokens":0,"output_tokens":0,"cost_usd":0.0}},"nodes":{"live":{},"hub_ids":["0a3eb9fb184c"]}}	89
\.
COPY metacore.tasks (id, state, live, active, "json", seq) FROM stdin;
1	MERGED	f	f	{"id":"t1","spec":{"repo":"app","lane":{"source":"app","target":"main"},"branch":"work/t1","prompt":"Add a","map":"direct","worker":"mock"},"scope":["src"],"rulebook":"785be35543c064c10d8417b7411e5d82","submitted":1798907737974,"updated":1798907738039,"phase":{"merged":"0100000000000000000000000000000000000000"},"attempt":7,"base":"0000000000000000000000000000000000000000","node":"implementer","counts":{"dispatches":1,"patches":1,"visits":{"direct/implementer":1}},"snapshot":{"base":"0000000000000000000000000000000000000000","commit":"0100000000000000000000000000000000000000"},"last_writer":"implementer","gates":[{"name":"scope","outcome":"pass","summary":"1 path changed, all in scope"},{"name":"protected","outcome":"pass","summary":"no protected path changed"},{"name":"tests","outcome":"pass","summary":"1 passed and 0 failed, as claimed"},{"name":"test-integrity","outcome":"pass","summary":"a mock repo does not measure this"}],"changed_lines":1,"judgement":{"verdict":"APPROVE","confidence":0.95,"reasons":["1 changed line"],"arbiter":"rules"},"approver":"arbiter","path":[{"dispatch":"t1.1","at":1798907737983,"seat":"direct/implementer","agent":"implementer","prompt_version":"37c560ba676fd844f668d68067537681","ending":{"moved":"review"}}],"scored":true}	85
4	CANCELLED	f	f	{"id":"t4","spec":{"repo":"app","lane":{"source":"app","target":"main"},"branch":"work/t4","prompt":"Add a","map":"direct","worker":"external"},"scope":["src"],"rulebook":"785be35543c064c10d8417b7411e5d82","submitted":1798907738212,"updated":1798907738223,"phase":{"cancelled":"the operator cancelled it"},"attempt":2,"base":"0000000000000000000000000000000000000000","node":"implementer","counts":{"dispatches":0}}	85
5	DISPATCHED	t	f	{"id":"t5","spec":{"repo":"app","lane":{"source":"app","target":"main"},"branch":"work/t5","prompt":"Add a","map":"direct","worker":"external"},"scope":["src"],"rulebook":"785be35543c064c10d8417b7411e5d82","submitted":1798907738218,"updated":1798907738218,"phase":"idle","attempt":1,"base":"0000000000000000000000000000000000000000","node":"implementer","counts":{"dispatches":0}}	85
3	HUMAN_REQUIRED	t	f	{"id":"t3","spec":{"repo":"app","lane":{"source":"app","target":"main"},"branch":"work/t3","prompt":"Add a","map":"direct","worker":"mock"},"scope":["docs"],"rulebook":"785be35543c064c10d8417b7411e5d82","submitted":1798907738115,"updated":1798920749706,"phase":"reviewing","attempt":18,"base":"0000000000000000000000000000000000000000","node":"implementer","counts":{"dispatches":4,"patches":4,"reworks":3,"visits":{"direct/implementer":4}},"hold":{"kind":"rework-limit","cause":"After 3 reworks, which is `max_rework`: `scope` failed on src/a.py"},"snapshot":{"base":"0000000000000000000000000000000000000000","commit":"0600000000000000000000000000000000000000"},"last_writer":"implementer","gates":[{"name":"scope","outcome":"fail","summary":"undo the changes to these paths; the scope is docs","findings":[{"subject":"src/a.py","message":"changed outside the scope"}]},{"name":"protected","outcome":"pass","summary":"no protected path changed"},{"name":"tests","outcome":"pass","summary":"1 passed and 0 failed, as claimed"},{"name":"test-integrity","outcome":"pass","summary":"a mock repo does not measure this"}],"changed_lines":1,"judgement":{"verdict":"REWORK","confidence":1.0,"reasons":["scope: undo the changes to these paths; the scope is docs"],"rework_instructions":"Make the failing gates pass.","arbiter":"rules"},"path":[{"dispatch":"t3.1","at":1798907738122,"seat":"direct/implementer","agent":"implementer","prompt_version":"37c560ba676fd844f668d68067537681","ending":{"moved":"review"}},{"dispatch":"t3.2","at":1798907738144,"seat":"direct/implementer","agent":"implementer","because":"scope failed","prompt_version":"37c560ba676fd844f668d68067537681","ending":{"moved":"review"}},{"dispatch":"t3.3","at":1798907738166,"seat":"direct/implementer","agent":"implementer","because":"scope failed","prompt_version":"37c560ba676fd844f668d68067537681","ending":{"moved":"review"}},{"dispatch":"t3.4","at":1798907738180,"seat":"direct/implementer","agent":"implementer","because":"scope failed","prompt_version":"37c560ba676fd844f668d68067537681","ending":{"moved":"review"}}],"offer":{"commit":"0600000000000000000000000000000000000000","branch":{"Err":"a mock repo has no branches"}},"scored":true,"runs_on":"382b29b4fb47"}	87
2	HUMAN_REQUIRED	t	f	{"id":"t2","spec":{"repo":"app","lane":{"source":"app","target":"main"},"branch":"work/t2","prompt":"Add a","map":"direct","worker":"mock","hitl":true},"scope":["src"],"rulebook":"785be35543c064c10d8417b7411e5d82","submitted":1798907738044,"updated":1798920749715,"phase":"reviewing","attempt":6,"base":"0000000000000000000000000000000000000000","node":"implementer","counts":{"dispatches":1,"patches":1,"visits":{"direct/implementer":1}},"hold":{"kind":"hitl","cause":"Every gate passed, and human-in-the-loop mode asks for a person's approval"},"snapshot":{"base":"0000000000000000000000000000000000000000","commit":"0200000000000000000000000000000000000000"},"last_writer":"implementer","gates":[{"name":"scope","outcome":"pass","summary":"1 path changed, all in scope"},{"name":"protected","outcome":"pass","summary":"no protected path changed"},{"name":"tests","outcome":"pass","summary":"1 passed and 0 failed, as claimed"},{"name":"test-integrity","outcome":"pass","summary":"a mock repo does not measure this"}],"changed_lines":1,"judgement":{"verdict":"APPROVE","confidence":0.95,"reasons":["1 changed line"],"arbiter":"rules"},"path":[{"dispatch":"t2.1","at":1798907738049,"seat":"direct/implementer","agent":"implementer","prompt_version":"37c560ba676fd844f668d68067537681","ending":{"moved":"review"}}],"offer":{"commit":"0200000000000000000000000000000000000000","branch":{"Err":"a mock repo has no branches"}},"scored":true,"runs_on":"382b29b4fb47"}	88
\.
SELECT pg_catalog.setval('metacore.letters_id_seq', 1, true);
ALTER TABLE ONLY metacore.headings
    ADD CONSTRAINT headings_pkey PRIMARY KEY (id);
ALTER TABLE ONLY metacore.history
    ADD CONSTRAINT history_pkey PRIMARY KEY (task, seq);
ALTER TABLE ONLY metacore.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (key);
ALTER TABLE ONLY metacore.letters
    ADD CONSTRAINT letters_pkey PRIMARY KEY (id);
ALTER TABLE ONLY metacore.listings
    ADD CONSTRAINT listings_pkey PRIMARY KEY (id);
ALTER TABLE ONLY metacore.log
    ADD CONSTRAINT log_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY metacore.pages
    ADD CONSTRAINT pages_pkey PRIMARY KEY (task, name, upto);
ALTER TABLE ONLY metacore.records
    ADD CONSTRAINT records_pkey PRIMARY KEY (kind, key);
ALTER TABLE ONLY metacore.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (id);
CREATE INDEX headings_by_word ON metacore.headings USING gin (words);
CREATE INDEX keys_by_age ON metacore.keys USING btree (at);
CREATE INDEX letters_by_class ON metacore.letters USING btree (class, id);
CREATE INDEX listings_by_state ON metacore.listings USING btree (state, since, id);
CREATE INDEX live_tasks ON metacore.tasks USING btree (id) WHERE live;
CREATE INDEX records_by_seq ON metacore.records USING btree (seq);
CREATE INDEX tasks_by_seq ON metacore.tasks USING btree (seq);
