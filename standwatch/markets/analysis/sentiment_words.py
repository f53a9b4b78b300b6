"""The vocabulary of `sentiment.py`. A model wrote it. It copies no published word list, and was not fitted to data.

Each entry is a regular expression for whole words, in which `_` is a space and `~` allows up to four words between.
`+` after a stem stands for its regular endings.
"""

# What moves. A rise in one of the first is good news, and a rise in one of the second is bad.
WANTED = """
sales revenues? turnover profits? profitability earnings income ebita? ebitda eps results? margins? cash_flow
shares? stocks? equities futures markets? index indexes indices dow nasdaq s&p sensex nifty ftse dax nikkei
wall_street price_targets? targets? pt prices? valuation value dividends? payouts? distribution buybacks? guidance
outlook forecasts? estimates? views? ratings? growth demand orders? order_book backlog bookings deliveries shipments
volumes? traffic passengers subscribers users customers production output capacity productivity efficiency
competitiveness gdp economy exports? pmi confidence sentiment activity spending hiring payrolls employment jobs?
workforce staff personnel employees workers positions business operations presence position performance quality
returns? comps oil crude gold copper bitcoin dollar euro sterling pound yuan rupee
"""
UNWANTED = """
loss(?:es)? costs? expenses? expenditures? debts? leverage liabilities deficits? inflation unemployment jobless
layoffs defaults? delinquenc(?:y|ies) bankruptcies foreclosures write-?(?:downs?|offs?) impairments? provisions
bad_loans cash_burn churn outflows risks? fears? worries concerns? doubts? uncertainty volatility tensions? tariffs?
taxes fines complaints emissions inventories stockpiles short_interest deaths infections
"""

# Moves that are news whatever moves, and those that are news only of a thing above or with a percentage.
SURGES = """
soar+ surg+ skyrocket+ rocket(?:s|ed) jump+ rall(?:y|ies|ied|ying) rebound+ climb+ spik+ leap(?:s|ed|t) rose rises?
risen gains gained grew pops (?:edg|tick|inch|mov|trad|head|clos|open|end)+_(?:up|higher) bounc+ swell+ balloon+
(?:record|all-time|new|fresh|[\\w-]+-(?:week|month|year))_highs? highest
"""
RISES = """
up higher rising increas+ grow(?:s|n|ing)? gain(?:ing)? rais+ lift+ boost+ hik+ doubl+ tripl+ expand+ widen+
advanc(?:es|ed) accelerat+ ups upped bump+ mount(?:s|ed|ing) deepen+ extend(?:s|ed) pick(?:s|ed)?_up ramp+_up bigger
wider
"""
PLUNGES = """
plung+ plummet+ tumbl+ slump+ sinks? sank sinking tank(?:ed|ing) tanks crash+ collaps+ crater+ nosediv+ dives dived
slid slides sliding slips? slipped fell falls fallen drops dropped dips dipped retreat+ skid+
declined(?!_to_[a-z]{5}) declines shrank shrunk (?:edg|tick|inch|mov|trad|head|clos|open|end)+_(?:down|lower)
stumbl+ (?:record|all-time|new|fresh|[\\w-]+-(?:week|month|year))_lows? lowest
"""
FALLS = """
down lower(?:s|ed|ing)? fall(?:ing)? drop(?:ping)? declin(?:e|ing) decreas+ reduc+ reductions? cut+ slash+ trim+
halv+ shrink+ narrow+ contract(?:ed|ion) slow+ slower eas(?:e|es|ed|ing) dip shed+ los(?:e|es|t|ing) erod+ dwindl+
smaller fad+ cool+ sav(?:e|es|ed|ings?) suspend+ withdr(?:aws?|ew|awn) scrap+ eliminat+ stall+ par(?:es|ed) curb+
sag+
"""

_EXPECTED = "(?:estimates?|expectations?|forecasts?|consensus|views?|guidance|targets?|street)"
# Events and judgements, by their tone. They are matched first, and a move is not looked for within one.
EVENTS = {
    2.0: f"""
upgrad(?:ed|es)(?=_to|_at|_by|~(?:buy|outperform|overweight|neutral|hold|stock|shares|rating)) analyst_upgrades?
(?:beat+|top+|exceed+|surpass+|crush+|above|ahead_of)~{_EXPECTED} beats (?:earnings|revenue|eps|profit)_beat
(?:better|stronger)[_-]than[_-](?:expected|feared|forecast) (?:smaller|narrower)[_-]than[_-]expected_loss
(?:fda|ema|regulators?)~(?:approv(?:es|ed|al)|clear(?:s|ed|ance)|grants|accepts|oks) breakthrough_therapy
(?:wins?|won|gets?|got|receiv+|secur+)~(?:approval|clearance) (?:met|meets|achiev+)~endpoints?
(?:sw[iu]ngs?|return+|turn+|back)_(?:to|into|in)_(?:a_|the_)?(?:\\w+_)?(?:profit\\w*|black|growth)
(?:from|versus|vs|against|compared_(?:to|with))_an?_(?:\\w+_)?loss
(?:emerg+_from|exit+|avoid+|avert+)_(?:chapter_11|bankruptcy|default|recession)
record_(?:\\w+_)?(?:profits?|sales|revenues?|earnings|quarter|year|results|deliveries)
(?:rais+|upped|lifted)_to_(?:buy|outperform|overweight)
""",
    1.0: """
(?:wins?|won|awarded|secur(?:es|ed)|lands?|landed|bags?|receiv(?:es|ed)|sign(?:s|ed))~(?:contracts?|orders?|deal|agreement|award)
(?:initiat+|start+|reiterat+|resum+|rated)~(?:buy|outperform|overweight)
(?:lawsuit|charges|probe|case)~(?:dismissed|dropped) outperform+ bullish bulls? upbeat optimis(?:m|tic)
strong(?:er|est|ly)? strengthen+ robust solid improv+ improvements? recover(?:s|ed|ing|y) boom+ thriv+ profitable
success(?:ful|fully)? positive(?:ly)? favou?rabl[ey] good great excellent impress(?:es|ive) pleased delighted
satisfied proud excited encouraging promising upside undervalued tailwinds? top_pick gainers special_dividend
turnaround synergies enhanc+ benefit(?:s|ed|ing)?_from cheer+ shines?
blowout stellar resilient
(?:announc+|approv+|authori[sz]+|launch+|plans?)~(?:buy-?backs?|repurchases?)
""",
    -1.0: """
(?:initiat+|start+|reiterat+|resum+|rated)~(?:sell|underperform|underweight)
(?:posts?|posted|report+|made|record+|book+)~loss underperform+ bearish downbeat pessimis(?:m|tic) gloom(?:y)? grim
bleak dismal weak(?:er|est|ness)? weaken+ sluggish soft(?:er|ness) poor bad worse worst worsen+ deteriorat+
disappoint+ disappointment struggl+ suffer+ hurt+ hit_(?:by|hard) weigh+_on drag+ pressured under_pressure
headwinds? slowdown downturn recession crisis turmoil rout sell-?offs? sells?_off downside overvalued warn+ warnings
threat(?:s|ens?|ened)? troubled? woes negative(?:ly)? unprofitable unfavou?rable shortfall shortages? lay-?offs?
(?:lay+|laid)_off laid-off redundan(?:t|cy|cies) furlough+
(?:clos(?:e|es|ing)|shut+)~(?:plants?|stores|factor(?:y|ies)|mills?) shutdowns? halt+ delay(?:s|ed)?
disrupt(?:s|ed|ions?) outages? recall(?:s|ed)? lawsuits? class_action sue[sd] probes? subpoena+ under_investigation
fined penalty breach hacked cyber-?attack scandal write-?(?:downs?|offs?) impairment dilution fail(?:s|ed|ure)
setback on_strike terminat(?:es|ed) cancel(?:s|l?ed) bear_market rattl+ spook+ dent(?:s|ed) batter(?:s|ed)
losers
""",
    -2.0: f"""
downgrad+ (?:cut|lowered)_to_(?:sell|hold|neutral|underperform|underweight|equal|market|junk)
(?:miss+|below|short_of|lag+|trail+)~{_EXPECTED} misses (?:earnings|revenue|eps|profit|sales|margin)_miss
(?:worse|weaker)[_-]than[_-](?:expected|feared|forecast) profit_warning
(?:fda|ema|regulators?)~(?:reject+|den(?:ies|ied)|declines) complete_response_letter clinical_hold
(?:miss+|fail+)~endpoints?
(?:sw[iu]ngs?|turn+|slip+|fell|falls?|sinks?)_(?:to|into)_(?:a_|the_)?(?:\\w+_)?(?:loss|red)
loss~(?:from|versus|vs|against|compared_(?:to|with))_an?_(?:\\w+_)?profit
(?:versus|vs|against|compared_(?:to|with))_an?_(?:\\w+_)?profit chapter_(?:7|11) bankrupt(?:cy)? insolven(?:t|cy)
receivership defaults?_on defaulted delist+ going_concern fraud indicted material_weakness restat(?:es|ed|ement)
""",
}
NEGATIONS = "not no never without cannot \\w+n't unlikely_to (?:fail|fails|failed)_to den(?:y|ies|ied)"
